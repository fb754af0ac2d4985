"""`check`, `status`, `history` and `evidence`: commands that change nothing."""

import json
from pathlib import Path
from typing import Any

import click

from resources.sources.web.addresses import shown
from spatial_assets.cli.group import Exit, cli, open_project, parsed_by, web_options
from spatial_assets.cli.terminal import progress_bar, say, table

_as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@cli.command()
@click.argument("file", metavar="FILE|URL")
@click.option(
    "--crs",
    callback=parsed_by("parse_crs"),
    help="The promised CRS; also used if the file declares none.",
)
@click.option(
    "--expect-bbox",
    metavar="W,S,E,N",
    callback=parsed_by("parse_extent"),
    help="Roughly where it belongs, in degrees.",
)
@click.option("--near", metavar="PLACE", help='A town, state or country, such as "Denver, US".')
@click.option(
    "--beside",
    type=click.Path(path_type=Path),
    multiple=True,
    help="A sound layer of the same place. It may be given several times.",
)
@click.option(
    "--baseline", type=click.Path(path_type=Path), help="A good earlier delivery to compare with."
)
@click.option("--layer", help="Which layer, if the file or the service holds several.")
@click.option(
    "--encoding", callback=parsed_by("parse_encoding"), help="That of its text, such as cp1252."
)
@click.option(
    "--xy",
    metavar="X,Y",
    callback=parsed_by("parse_xy"),
    help="The headings of a table's coordinates.",
)
@web_options
@click.option(
    "--report", type=click.Path(path_type=Path), help="Write an HTML page to send to the publisher."
)
@_as_json
def check(file: str, as_json: bool, **options: Any) -> Exit:
    """Judge one file or address, with no project, and name its true CRS if it is wrong."""
    from spatial_assets.check import check_delivery
    from spatial_assets.facts import facts

    name = shown(file) if "://" in file else Path(file).name
    with progress_bar(name):
        report = check_delivery(file, **options)
    if as_json:
        click.echo(json.dumps(report.to_dict(), indent=2))
    else:
        ending = "passed" if report.passed else "rejected"
        say(
            f"{name}: {ending}{f' ({report.reason})' * (not report.passed)}. {report.message}",
            stress=ending,
        )
        table([*facts(report).items()], indent=2)
    return Exit.OK if report.passed else Exit.REJECTED


@cli.command()
@_as_json
def status(as_json: bool) -> Exit:
    """Show each layer's state, the open incidents, and what to do next."""
    from resources.sources.stamping import stamps_of
    from spatial_assets.cli.status import Status
    from spatial_assets.orchestration.runner import Runner

    runner = Runner(open_project())
    click.get_current_context().call_on_close(runner.close)
    # Publishers' servers are not asked: anyone may run this as often as they like.
    local = {
        name: source for name, source in runner.project.sources.items() if not source.is_remote
    }
    found = Status(runner.project, runner.plan(stamps_of(local)))
    if as_json:
        click.echo(json.dumps(found.to_dict(), indent=2))
    else:
        found.print()
    return found.exit_status()


@cli.command()
@click.argument("layer")
@_as_json
def history(layer: str, as_json: bool) -> None:
    """Show a layer's versions, deliveries and incidents."""
    from spatial_assets.cli.history import history_of, print_history

    found = history_of(open_project(), layer)
    if as_json:
        click.echo(json.dumps(found, indent=2))
    else:
        print_history(layer, found)


@cli.command()
@click.argument("layer")
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), help="[default: LAYER-evidence.html]"
)
def evidence(layer: str, output: Path | None) -> None:
    """Write a page on the latest delivery, to send to its publisher."""
    from spatial_assets.evidence.deliveries import write_evidence

    output = output or Path(f"{layer}-evidence.html")
    write_evidence(open_project(), layer, output)
    say(f"Wrote {output}. It needs no other file and no network.")
