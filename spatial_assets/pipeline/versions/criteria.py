"""The criteria for each purpose for which a project puts a layer through the gate.

| Function | Checks | By |
|---|---|---|
| `for_delivery` | A source's latest delivery | Today's settings and decisions |
| `for_build` | A derived layer's build | Today's settings, and what its inputs passed with |
| `for_preview` | The start of a neighbour's delivery | Today's settings, for its CRS alone |
| `for_rereading` | A version's delivery | The recipe and waivers that it passed with |
| `for_audit` | A version's own file | Its waivers, and today's `extent` and `near` |
| `as_sent` | A version's delivery | What the publisher sent, with nothing mended |
| `with_grids` | Whatever has just been validated | The same, but another version's datum grids |
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from spatial_assets.checks.core.criteria import Baseline, Criteria, Repair
from spatial_assets.checks.core.neighbour import Neighbour
from spatial_assets.checks.core.report import Report
from spatial_assets.gate.validation import Validation
from spatial_assets.geo.footprint import NOWHERE
from spatial_assets.geo.places.place import Place
from spatial_assets.geo.proj.grids import Pins
from spatial_assets.layers.base import FeatureLayer, Layer
from spatial_assets.layers.settings.values import parsed
from spatial_assets.pipeline.project import Project
from spatial_assets.pipeline.step import LayerView
from spatial_assets.resources.formats.artifacts import footprints
from spatial_assets.resources.ledger.tables import ValidationRecord, Version


@dataclass(frozen=True, kw_only=True)
class ComparedWith:
    """What a delivery is compared with."""

    baseline: Baseline | None = None
    is_first: bool = False
    """Whether there is no good version of these rows, so that other evidence must serve."""
    neighbours: Callable[[], Sequence[Neighbour]] = tuple
    waivers: frozenset[str] = frozenset()
    """The findings that were accepted for this same delivery, when it was last published."""
    inherited: frozenset[str] = frozenset()
    """The waivers of a version that this delivery gave before. A check says which carry over."""


def place_of(project: Project, name: str) -> Place | None:
    """Return the place that a layer's `near` names, or None if the layer has no `near`.

    The place is looked up once, and then taken from the latest report until `near` is edited.
    """
    layer = project.layer(name)
    if not isinstance(layer, FeatureLayer) or layer.near is None:
        return None
    with project.ledger.read() as records:
        has_verdict = ~ValidationRecord.audit, ValidationRecord.verdict.is_not(None)
        last = records.latest(ValidationRecord, name, *has_verdict)
        stored = records.whole(ValidationRecord, last.id).report if last else None
    known = Report.from_dict(stored).near if stored else None
    if known and known.asked == layer.near:
        return known
    from spatial_assets.geo.places.gazetteer import find_place

    return parsed("near", find_place, layer.near)


def for_delivery(
    view: LayerView, repairs: Sequence[Repair], waivers: frozenset[str], compared: ComparedWith
) -> Criteria:
    """Return the criteria for a source's latest delivery."""
    return replace(
        _todays(view, view.name),
        repairs=repairs,
        waivers=waivers | compared.waivers,
        inherited=compared.inherited,
        baseline=compared.baseline,
        is_first=compared.is_first,
        neighbours=compared.neighbours,
    )


def for_build(
    view: LayerView,
    reports: Mapping[str, Report],
    changed: Sequence[str],
    waivers: frozenset[str],
    accepted_messages: Sequence[str] | None,
) -> Criteria:
    """Return the criteria for a build, given its inputs' reports and which inputs have changed."""
    return replace(
        _todays(view, view.name),
        changed_inputs=changed,
        accepted_messages=accepted_messages,
        waivers=waivers,
        inherited=frozenset(waiver for report in reports.values() for waiver in report.waived),
    )


def for_preview(view: LayerView, name: str, repairs: Sequence[Repair]) -> Criteria:
    """Return the criteria for the start of another source's unpublished delivery."""
    return replace(_todays(view, name), repairs=repairs, is_first=True, quarantine_up_to=0)


def for_rereading(
    view: LayerView, version: Version, recipe: Layer, repairs: Sequence[Repair], pins: Pins | None
) -> Criteria:
    """Return the criteria that give a version's rows again.

    `recipe` is the layer with the settings that the version was made with.
    """
    report = Report.from_dict(version.report)
    criteria = replace(
        recipe.criteria(),
        extent=view.project.layer(version.layer).criteria().extent,
        grids=view.grids(pins),
        allow_empty=True,
        repairs=repairs,
        waivers=frozenset(report.waived),
    )
    if not report.tally.set_aside:
        return replace(criteria, quarantine_up_to=0)

    # Set aside the same rows as before, which are the rows that left no mark in the footprint.
    folder = view.archive.folder(version, footprints.FILES)
    if folder is None:
        return criteria
    marks = footprints.load(folder, None).firsts[: report.tally.read]
    return replace(
        criteria,
        set_aside=marks == NOWHERE,
        set_aside_without_geometry=report.set_aside_without_geometry,
    )


def for_audit(view: LayerView, version: Version) -> Criteria:
    """Return the criteria for a version's own file, where it has no delivery to read again."""
    waived = frozenset(Report.from_dict(version.report).waived)
    return Criteria(
        extent=view.layer.criteria().extent,
        near=place_of(view.project, view.name),
        allow_empty=True,
        waivers=waived,
        inherited=waived,
    )


def as_sent(view: LayerView, version: Version, passed: Report) -> Criteria:
    """Return the criteria that show a delivery's faults as the publisher sent it.

    No override, repair or setting aside applies, and the corrected `version` is the baseline.
    """
    corrected = footprints.load(view.archive.folder(version, footprints.FILES), passed.extent)
    return replace(
        view.layer.criteria(),
        override=None,
        make_valid=False,
        quarantine_up_to=0,
        grids=view.grids(version.pins),
        baseline=Baseline(passed, corrected),
        waivers=frozenset(passed.waived),
    )


def with_grids(view: LayerView, validation: Validation, pins: Pins | None) -> Criteria:
    """Return the criteria that give the same rows, placed with other datum grids."""
    return replace(
        validation.criteria,
        grids=view.grids(pins),
        set_aside=validation.set_aside,
        baseline=None,
        is_first=False,
    )


def _todays(view: LayerView, name: str) -> Criteria:
    """Return the criteria that layers.yaml and grids.lock give a layer today."""
    layer = view.project.layer(name)
    grids = view.pinned_grids if layer.reprojects else None
    return replace(layer.criteria(), grids=grids, near=place_of(view.project, name))
