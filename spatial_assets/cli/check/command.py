"""The options and the output of `check`."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from spatial_assets.cli.shared.group import Exit, cli, open_project, parsed_by, web_options
from spatial_assets.cli.shared.progress_display import progress_bar
from spatial_assets.cli.shared.terminal import say, table
from spatial_assets.resources.errors import ConfigError, SpatialAssetsError

if TYPE_CHECKING:
    from spatial_assets.cli.check.results import CheckResult
    from spatial_assets.cli.check.targets import Target


@cli.command()
@click.argument("places", nargs=-1, metavar="[FILE|FOLDER|URL]...")
@click.option(
    "--project",
    is_flag=True,
    help="Show what `run` would do to the project. The arguments, if any, are then layer names.",
)
@click.option(
    "--crs",
    callback=parsed_by("parse_crs"),
    help="The CRS that the publisher promised. It is also used if the file declares no CRS.",
)
@click.option(
    "--expect-bbox",
    metavar="W,S,E,N",
    callback=parsed_by("parse_extent"),
    help="Roughly where the layer belongs, in degrees.",
)
@click.option(
    "--near",
    metavar="PLACE",
    help='Where the layer belongs: a town, state or country, such as "Denver, US".',
)
@click.option(
    "--beside",
    type=click.Path(path_type=Path),
    multiple=True,
    help="A correct layer of the same place, to compare with. May be given several times.",
)
@click.option(
    "--baseline", type=click.Path(path_type=Path), help="A good earlier delivery to compare with."
)
@click.option("--layer", help="The layer to check, if the file or the service holds several.")
@click.option(
    "--encoding",
    callback=parsed_by("parse_encoding"),
    help="The file's text encoding, such as cp1252.",
)
@click.option(
    "--xy",
    metavar="X,Y",
    callback=parsed_by("parse_xy"),
    help="The headings of the coordinate columns in a CSV file or a workbook.",
)
@click.option(
    "--geometry",
    type=click.Choice(["none"]),
    help="Give `none` to check the file as a table with no geometry.",
)
@web_options
@click.option(
    "--report",
    type=click.Path(path_type=Path),
    help="Write an HTML page to send to the publisher. For several files, name a folder. "
    "With --project, the page shows the changes on maps.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def check(places: tuple[str, ...], project: bool, as_json: bool, **options: Any) -> Exit:
    """Check files, or show what a run would do to a project. Nothing is published."""
    if project:
        return _of_project(places, as_json, options)
    if not places:
        raise click.UsageError("Name a file, a folder or an address, or give --project.")
    targets = _targets(places, options)
    results, is_list = _of_files(targets, options), len(targets) > 1

    found = []
    for result in results:
        found.append(result)
        if not as_json:
            _print(result, is_list=is_list)

    if as_json:
        objects = [result.to_dict() for result in found]
        click.echo(json.dumps(objects if is_list else objects[0], indent=2))
    elif is_list:
        say(f"{sum(result.passed for result in found):,} of {len(found):,} passed.")
    return max(map(_exit_status, found), default=Exit.OK)


def _of_project(layers: Sequence[str], as_json: bool, options: dict[str, Any]) -> Exit:
    """Print what a run would do to the project, and refuse any option that is only for files."""
    from spatial_assets.cli.check.rehearsal import rehearse
    from spatial_assets.cli.check.summary import markdown, write_preview

    page = options.pop("report")
    for parameter in click.get_current_context().command.params:
        if options.get(str(parameter.name)):
            raise click.UsageError(
                f"{parameter.opts[-1]} is for files. With --project, layers.yaml has the settings."
            )

    project = open_project()
    with progress_bar("Checking"):
        previews = rehearse(project, layers)
    if as_json:
        click.echo(json.dumps([preview.to_dict() for preview in previews], indent=2))
    else:
        click.echo("\n".join(markdown(previews)))
    if page:
        write_preview(project, previews, page)
        say(f"Wrote {page}. It needs no other file and no network.", err=True)
    return max(_exit_status(preview.result) for preview in previews)


def _targets(places: Sequence[str], options: dict[str, Any]) -> list["Target"]:
    from spatial_assets.cli.check.targets import targets_in
    from spatial_assets.resources.formats.core.features import ReadOptions

    read_options = ReadOptions(options["layer"], options["encoding"], options["crs"], options["xy"])
    read_options = replace(read_options, has_geometry=not options["geometry"])
    targets = []
    for place in dict.fromkeys(places):
        found, passed_over = targets_in(place, read_options)
        targets += found
        for reason in passed_over:
            say(f"Passed over {reason}", err=True)
    return targets


def _of_files(targets: Sequence["Target"], options: dict[str, Any]) -> Iterator["CheckResult"]:
    """Check each target in turn, and yield a result even for a target that cannot be read."""
    from spatial_assets.api.checking import check_delivery
    from spatial_assets.cli.check.results import CheckResult
    from spatial_assets.cli.check.targets import pages_for
    from spatial_assets.layers.settings.values import is_address

    for target, page in zip(targets, pages_for(targets, options["report"]), strict=True):
        name = target.title if len(targets) > 1 else target.name
        own: dict[str, Any] = {"layer": target.layer, "report": page}
        try:
            with progress_bar(name):
                report = check_delivery(target.path_or_url, **options | own)
        except SpatialAssetsError as error:
            if isinstance(error, ConfigError) and not is_address(target.path_or_url):
                raise  # an option is at fault, and would be for every file
            yield CheckResult(name, target.file, target.layer, message=str(error))
        else:
            yield CheckResult(
                name, target.file, target.layer, report, report.reason, report.message
            )


def _print(result: "CheckResult", *, is_list: bool) -> None:
    from spatial_assets.reports.facts import facts

    if result.report:
        ending = "passed" if result.passed else "rejected"
        reason = f" ({result.reason})" if result.reason else ""
        say(f"{result.name}: {ending}{reason}. {result.message}", stress=ending)
        table([*facts(result.report).items()], indent=2)
    elif is_list:
        say(f"{result.name}: unreadable. {result.message}")
    else:
        say(result.message, err=True)
    if is_list:
        say()


def _exit_status(result: "CheckResult") -> Exit:
    if result.passed:
        return Exit.OK
    return Exit.REJECTED if result.report else Exit.UNUSABLE
