"""What a person should do next about a layer."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from spatial_assets.checks.core.declaration import same_numbers
from spatial_assets.checks.core.report import Report
from spatial_assets.checks.core.verdicts import Verdict
from spatial_assets.checks.crs.misplacements import Cause
from spatial_assets.geo.proj.interpretation import WGS84, horizontal
from spatial_assets.layers.source import SourceLayer
from spatial_assets.pipeline.decisions.commands import UNKNOWN_CRS, Command
from spatial_assets.pipeline.decisions.subjects import Subject
from spatial_assets.pipeline.project import Project
from spatial_assets.resources.ledger.tables import Version

# Commands line up after titles of up to this length.
WIDEST_TITLE = 38


class NextStep(NamedTuple):
    """One thing that a person can do: when to do it, and the command or the edit."""

    title: str
    action: Command | str

    def typed(self, config: Path | None = None) -> str:
        """Return the action as text. `config` is the project's file, if a command must name it."""
        return self.action if isinstance(self.action, str) else self.action.typed(config)


def aligned(steps: Sequence[NextStep], config: Path | None = None) -> list[str]:
    """Return a line for each step, with the actions below each other."""
    width = min(max((len(step.title) for step in steps), default=0) + 2, WIDEST_TITLE)
    return [f"{step.title + ': ':{width}} {step.typed(config)}" for step in steps]


def _repair_options(report: Report) -> dict[str, str | bool]:
    """Return the options of `repair` that the diagnosis points to, if it points anywhere."""
    if not report.conclusive or not report.crs_failed:
        return {}
    best = report.candidates[0]
    flags = {name: True for name in ("swap_axes", "wrap") if getattr(best, name)}
    return {"crs": best.crs, **flags} if best.crs != report.read_as or not flags else {**flags}


def _crs_before_edit(layer: SourceLayer, report: Report, served: Version) -> str | None:
    """Return the published version's `crs` setting, if the diagnosis points back to it."""
    before = served.recipe.get("crs")
    is_named = _repair_options(report) == {"crs": before}
    return before if before != layer.crs and is_named else None


def still_served(project: Project, version: Version | None, *, frozen: bool = False) -> str:
    """Return a sentence that says which version is still published, and whether it may be used."""
    if version is None:
        return "Nothing has been published yet."
    state = "is still published, and may be used"
    if frozen:
        state = "is frozen: do not use it"
    elif version.damaged:
        state = "is lost or damaged in the archive"
    return f"Version {version.version}, of {project.when(version.created_at)}, {state}."


def _remedies(
    name: str, layer: SourceLayer, report: Report, served: Version | None, arrival: int | None
) -> Iterator[tuple[str, Command | str]]:
    """Yield the remedies for a failure of the CRS check, each as a title and an action.

    Nothing is offered to paste unless the evidence shows it.
    """
    options, best = _repair_options(report), report.candidates[0].crs if report.conclusive else None
    repair = partial(Subject(arrival=arrival).command, "repair", name)
    if report.xy_headings:
        x, y = map(partial(json.dumps, ensure_ascii=False), report.xy_headings)
        yield f"Or, if {x} is the northing", f"`xy: [{y}, {x}]` in layers.yaml"
        if report.cause == Cause.UNSURE_AXES:
            yield f"Or, if {x} is the easting", f"`xy: [{x}, {y}]` in layers.yaml"
            return
    elif report.cause == Cause.UNSURE_AXES:
        swap = _flow({"declared": str(report.crs), "actual": str(report.crs), "swap_axes": True})
        setting = f"`override: {swap}` in layers.yaml"
        yield f"Or, if it belongs {report.candidates[0].whereabouts}", setting
        return
    if report.unshiftable:
        yield from _for_unshiftable(report, repair(**options) if options else None)
        return
    if report.cause == Cause.FOREIGN_DATUM:
        yield _for_foreign_datum(report)
        return
    if report.override:
        yield "Or repair it for good", f"`override: {_flow(report.override)}` in layers.yaml"

    # `crs` cannot say that the axes are swapped too.
    if report.verdict is Verdict.UNDECLARED and best and not report.candidates[0].swap_axes:
        yield "Or declare its CRS", f"`crs: {_scalar(best)}` in layers.yaml"
    elif report.verdict is Verdict.OUTSIDE_EXPECTED:
        setting = "widen `extent`" if layer.extent else "name a larger place as `near`"
        yield "Or, if the layer has grown", f"{setting} in layers.yaml"
    elif report.verdict is Verdict.CRS_CHANGED and best and best == report.read_as:
        yield "Or, if the change will last", f"`crs: {best}` in layers.yaml"
    elif layer.override and options == {"crs": report.declared_crs}:
        yield "Or, if its label is right", "remove `override` from layers.yaml"
    elif served and (before := _crs_before_edit(layer, report, served)):
        yield "Or, if `crs` was changed by mistake", f"`crs: {before}` in layers.yaml"
    elif options:
        title, there = "Or repair it here", report.candidates[0].whereabouts
        if report.override:
            title = "Or repair only this delivery"
        elif report.cause in (Cause.BESIDE, Cause.COLUMNS) and there != report.whereabouts:
            # Either side may be the wrong one, and a person knows which by the place.
            title = f"Or, if it belongs {there}"
        elif report.cause == Cause.BESIDE:
            title = f"Or, if {report.beside} is right"
        yield title, repair(**options)
    elif report.sustained and not (report.misconverted or report.beside):
        if not (served or report.verdict is Verdict.CRS_CHANGED):
            closer = "a smaller " if layer.near or layer.extent else ""
            yield "Or say where it belongs", f"{closer}`near` or `extent` in layers.yaml"
        if report.verdict is Verdict.UNDECLARED:
            yield "Or, once you know the CRS", "`crs` in layers.yaml"
        else:
            yield "Or, once you know the CRS", repair(crs=UNKNOWN_CRS)

    is_moved = report.verdict in (Verdict.DISPLACED, Verdict.AXIS_SWAPPED)
    if report.beside and is_moved and not report.beside_is_right:
        action = f"repair or recall {report.beside}, and this delivery is checked again"
        yield f"Or, if {report.beside} is wrong", action
    if served and is_moved and report.sustained and not (report.override or report.beside):
        recall = Subject(version=served.version).command("recall", name)
        yield "Or, if what is published is wrong", recall
    if not report.sustained and report.offending:
        yield "Or set such rows aside", "`quarantine_up_to` in layers.yaml"


def _for_unshiftable(report: Report, repair: Command | None) -> Iterator[tuple[str, Command | str]]:
    """Yield the remedies for a delivery whose datum PROJ cannot take to WGS 84.

    `repair` is the command for the CRS that the diagnosis points to, if it points to any.
    """
    assert report.unshiftable
    if repair:
        best = report.candidates[0]
        if same_numbers(report.unshiftable, best.crs) and not best.swap_axes:
            yield "Or declare its CRS", f"`crs: {_scalar(best.crs)}` in layers.yaml"
        else:
            yield "Or, since its label is wrong", repair
    elif report.needs_grid:
        yield "Or fetch the grid", Command("grids")
    else:
        with_shift = _scalar(f"{report.unshiftable} +towgs84=DX,DY,DZ")
        yield "Or, once you know the shift", f"`crs: {with_shift}` in layers.yaml"


def _for_foreign_datum(report: Report) -> tuple[str, str]:
    """Return the remedy for a delivery that lies far from where its datum is used."""
    assert report.crs
    title, actual = "Or, once you know the CRS", UNKNOWN_CRS
    if horizontal(report.crs).is_geographic:
        title, actual = "Or, if the degrees are WGS 84", WGS84
    if report.declared_crs != report.read_as:  # the CRS came from the setting
        return title, f"`crs: {actual}` in layers.yaml"
    setting = f"{{declared: {_scalar(report.crs)}, actual: {actual}}}"
    return title, f"`override: {setting}` in layers.yaml"


def _scalar(value: str | bool) -> str:
    is_plain = isinstance(value, str) and re.fullmatch(r"\w+:\d+", value)
    return str(value) if is_plain else json.dumps(value)


def _flow(setting: Mapping[str, str | bool]) -> str:
    """Return a mapping in YAML's one-line flow style."""
    return "{" + ", ".join(f"{key}: {_scalar(value)}" for key, value in setting.items()) + "}"


def next_steps(
    name: str,
    layer: SourceLayer | None,
    report: Report | None,
    served: Version | None,
    subject: Subject,
) -> list[NextStep]:
    """Return advice on a rejection.

    `layer` is None for a derived layer, and `report` is None if nothing could be read.
    """
    steps: list[tuple[str, Command | str]] = []
    if layer:
        steps.append(("Ask the publisher", Command("evidence", name)))
    if report and layer and report.crs_failed:
        steps += _remedies(name, layer, report, served, subject.arrival)
    if report and report.is_acceptable:
        title = "Or, if it is right" if steps else "If it is right"
        is_tile_set = layer is None and report.read_as is None
        if served and not is_tile_set:
            steps.append(("See what it changes", Command("diff", name, {"pending": True})))
        steps.append((title, subject.command("accept", name)))
    return [NextStep(*step) for step in steps]


def steps_after_audit(
    name: str, layer: SourceLayer | None, report: Report, arrival: int | None, undo: Subject | None
) -> list[NextStep]:
    """Return advice on a published version that has failed a checks-only run.

    Args:
        arrival: The number of its delivery, if that is still the latest and so can be repaired.
        undo: The subject that names its recall, if the run has recalled it.
    """
    steps: list[tuple[str, Command | str]] = []
    if layer:
        steps.append(("Ask the publisher", Command("evidence", name)))
    if layer and report.crs_failed and arrival:
        steps += _remedies(name, layer, report, None, arrival)
    if undo:
        steps.append(("If the version is right", undo.command("accept", name)))
    return [NextStep(*step) for step in steps]
