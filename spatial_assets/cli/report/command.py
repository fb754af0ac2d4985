"""The options of `report`."""

import json
from functools import partial
from pathlib import Path

import click

from spatial_assets.cli.shared.group import cli, json_option, open_project
from spatial_assets.cli.shared.terminal import say
from spatial_assets.reports.overview import MONTHS, SINCE

MOST_MONTHS = 60


@cli.command()
@click.option(
    "--since",
    metavar="TIME",
    default=SINCE,
    show_default=True,
    help="Count changes from this long ago, such as 7d, or from a date or a time.",
)
@click.option(
    "--months",
    type=click.IntRange(1, MOST_MONTHS),
    default=MONTHS,
    show_default=True,
    help="How many calendar months the publishers' records cover, including this one.",
)
@click.option(
    "--publisher",
    metavar="GROUP",
    help="Show only the record of this publisher, by its source_group.",
)
@click.option("-o", "--output", type=click.Path(path_type=Path), help="Write an HTML page here.")
@json_option
def report(
    since: str, months: int, publisher: str | None, output: Path | None, as_json: bool
) -> None:
    """Say what needs a person, what has changed, and how each publisher behaves."""
    from spatial_assets.cli.report import text
    from spatial_assets.layers.settings.values import parse_since, parsed
    from spatial_assets.reports.overview.overview import Overview

    project = open_project()
    start = parsed("--since", partial(parse_since, zone=project.config.timezone), since)
    assert start is not None
    overview = Overview(project, start, months)
    record = overview.publisher(publisher) if publisher is not None else None

    if output:
        from spatial_assets.reports.html import write_page
        from spatial_assets.reports.overview.page import page_of, publishers_page

        write_page(output, publishers_page(overview, record) if record else page_of(overview))
        say(f"Wrote {output}. It needs no other file and no network.", err=as_json)
    if as_json:
        click.echo(json.dumps((record or overview).to_dict(), indent=2))
    elif record and not output:
        text.print_publisher(overview, record)
    elif not output:
        text.print_report(overview)
