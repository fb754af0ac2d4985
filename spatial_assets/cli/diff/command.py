"""The options and the output of `diff`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from spatial_assets.cli.shared.group import cli, open_project
from spatial_assets.cli.shared.progress_display import progress_bar
from spatial_assets.cli.shared.terminal import say
from spatial_assets.wording import counted, listed

if TYPE_CHECKING:
    from spatial_assets.cli.diff.comparing import VersionDiff


@cli.command()
@click.argument("layer")
@click.argument("old", required=False)
@click.argument("new", required=False)
@click.option(
    "--pending", is_flag=True, help="Compare the rejected delivery or build, in place of NEW."
)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Write the changes as a layer, such as changes.gpkg.",
)
@click.option("--force", is_flag=True, help="Replace the output file if it exists.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def diff(
    layer: str,
    old: str | None,
    new: str | None,
    pending: bool,
    output: Path | None,
    force: bool,
    as_json: bool,
) -> None:
    """Count the rows added, removed, moved and edited between two versions.

    By default, NEW is the published version, and OLD is the version that was published before it.
    Name a version by its id, or by a time at which it was served, such as 2024-03-01.
    """
    from spatial_assets.cli.diff.comparing import compared
    from spatial_assets.cli.shared.saving import format_of, require_free, save_changes

    if pending and new is not None:
        raise click.UsageError("--pending takes the place of NEW. Give one or the other.")
    project, kind, notes = open_project(), None, []
    if output and project.layer(layer).has_features:
        kind = format_of(project, layer, output)
        require_free(project, output, may_exist=force)

    with progress_bar(layer), compared(project, layer, old, new, pending=pending) as comparison:
        if output and kind:
            notes = save_changes(comparison.diff, layer, kind, output)
        found = _as_dict(layer, comparison)

    if as_json:
        click.echo(json.dumps(found | {"notes": [*found["notes"], *notes]}, indent=2))
        return
    _print(comparison, found)
    if output:
        changes = sum(comparison.diff.counts.values()) - found["unchanged"]
        say(f"Wrote {output}: {counted(changes, 'change')}.")
    for note in notes:
        say(note, indent=2)


def _as_dict(layer: str, comparison: "VersionDiff") -> dict[str, Any]:
    diff, columns = comparison.diff, comparison.diff.sides.columns
    renamed = diff.renamed
    return {
        "layer": layer,
        "old": comparison.old,
        "new": comparison.new,
        **diff.counts,
        "key": [pair.new.name for pair in columns.key if diff.is_by_key],
        "tolerance_m": round(diff.sides.tolerance_m, 3),
        "columns_added": [name for name in columns.added if name not in renamed.values()],
        "columns_dropped": [name for name in columns.dropped if name not in renamed],
        "columns_renamed": renamed,
        "columns_ignored": [*columns.row_ids, *columns.regenerated, *columns.volatile],
        "notes": [*diff.notes, *comparison.notes],
    }


def _print(comparison: "VersionDiff", found: dict[str, Any]) -> None:
    from spatial_assets.reports.facts import changes

    new = comparison.new or "what was rejected"
    say(f"{found['layer']}, from {comparison.old} to {new}: {changes(comparison.diff.counts)}.")
    matched = listed(found["key"]) or "their content"
    can_move = comparison.diff.sides.new.report.has_geometry
    moves = f" A move is over {found['tolerance_m']:g} m." if can_move else ""
    say(f"Rows are matched by {matched}.{moves}", indent=2)
    for title, names in (
        ("Columns added", found["columns_added"]),
        ("Columns dropped", found["columns_dropped"]),
        ("Columns renamed", [" to ".join(pair) for pair in found["columns_renamed"].items()]),
        ("Not compared", found["columns_ignored"]),
    ):
        if names:
            say(f"{title}: {listed(names, 100)}.", indent=2)
    for note in found["notes"]:
        say(note, indent=2)
