"""`export`: write a version of a layer to a file of the user's own."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from spatial_assets.cli.shared.group import cli, open_project, parsed_by
from spatial_assets.cli.shared.progress_display import progress_bar
from spatial_assets.cli.shared.terminal import say

if TYPE_CHECKING:
    from spatial_assets.resources.formats.artifacts.extract import Box


@cli.command()
@click.argument("layer")
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, dir_okay=False),
    required=True,
    help="The file to write. Its ending gives the format: .gpkg, .fgb, .shp.zip, .geojson, .csv or "
    ".parquet.",
)
@click.option(
    "--version", metavar="VERSION", help="A version that `history` lists, even if it was recalled."
)
@click.option(
    "--as-of",
    metavar="TIME",
    help="The version that was published at this time, such as 2024-03-01 or 2024-03-01T14:30.",
)
@click.option(
    "--crs",
    callback=parsed_by("parse_export_crs"),
    help="The file's CRS.  [default: the layer's export_crs]",
)
@click.option(
    "--bbox",
    "box",
    metavar="W,S,E,N",
    callback=parsed_by("parse_box"),
    help="Write only the rows that intersect this box, which is in the file's CRS.",
)
@click.option("--columns", metavar="A,B", help="Write only these columns, and the geometry.")
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
def export(
    layer: str,
    output: Path,
    version: str | None,
    as_of: str | None,
    crs: str | None,
    box: "Box | None",
    columns: str | None,
    force: bool,
) -> None:
    """Write a layer's published version, or an earlier version that is kept, to a file."""
    from spatial_assets.cli.shared.saving import default_crs, format_of, require_free, save
    from spatial_assets.layers.settings.values import parse_moment, parsed
    from spatial_assets.pipeline.versions.retrieval import VersionRequest

    project = open_project()
    moment = parsed("--as-of", partial(parse_moment, zone=project.config.timezone), as_of)
    kind = format_of(project, layer, output)
    require_free(project, output, may_exist=force)
    request = VersionRequest(
        version=version,
        as_of=moment,
        crs=crs,
        default_crs=default_crs(project, layer, kind, crs),
        box=box,
        columns=None if columns is None else [*filter(None, map(str.strip, columns.split(",")))],
    )

    with progress_bar(layer):
        saved = save(project, layer, request, kind, output)

    contents = f", {saved.contents}" if saved.contents else ""
    say(f"Wrote {output}: version {saved.version} of {layer}{contents}.")
    for note in saved.notes:
        say(note, indent=2)
    if saved.warning:
        say(f"Warning: {saved.warning}", err=True)
