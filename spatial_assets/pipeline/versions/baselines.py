"""Choose what a source's delivery is compared with."""

from collections.abc import Callable
from functools import cache, partial

from spatial_assets.checks.core.criteria import Baseline, finding_id
from spatial_assets.checks.core.report import CRS_DOMAIN, Report
from spatial_assets.checks.crs.misplacements import Cause
from spatial_assets.layers.source import COLUMN_KEYS
from spatial_assets.pipeline.step import LayerView
from spatial_assets.pipeline.versions.criteria import ComparedWith
from spatial_assets.pipeline.versions.regridding import footprint_today
from spatial_assets.resources.ledger.records import KEPT
from spatial_assets.resources.ledger.tables import Decision, Version

# This many earlier versions are enough to show what is usual for a feed, even if it is infrequent.
MOST_HISTORY = 20
_MOVES = tuple(
    finding_id(CRS_DOMAIN, cause) for cause in (Cause.MOVED, Cause.OFFSET, Cause.SHIFTED)
)


def compared_with(view: LayerView, published: Version, repair_ids: list[int]) -> ComparedWith:
    """Return what the source's latest delivery is compared with, given its published version.

    That is the published version itself, unless it was made of this very delivery. `repair_ids` are
    the ids of the latest delivery's repairs.
    """
    report = Report.from_dict(published.report)
    before, now = map(view.layer.shaping, (published.recipe, view.settings))
    edited = {key for key in {*before, *now} if before.get(key) != now.get(key)}
    its_repair_ids = published.recipe.get("repairs", [])

    if "geometry" in edited:  # a table has become spatial, or the reverse
        return ComparedWith(is_first=True)

    is_same_delivery = published.source_hash == view.ledger.arrived[view.name].source_hash
    # Rows that were set aside as displaced stay aside only if the baseline is there to show it.
    if is_same_delivery and not report.tally.set_aside:
        if repair_ids != its_repair_ids:
            return _earlier_delivery(view, published, report)
        if edited <= {"where", *COLUMN_KEYS}:
            return ComparedWith(waivers=frozenset(report.waived), is_first="where" in edited)

    with view.project.ledger.read() as records:
        last = [records.whole(Decision, each).as_repair() for each in its_repair_ids[-1:]]
    baseline = Baseline(
        report,
        footprint_today(view, published),
        repair=next((each for each in last if each.rows is None), None),
        has_same_filter="where" not in edited,
        has_same_selection=edited.isdisjoint(COLUMN_KEYS),
        artifact=_artifact_of(view, published),
        earlier=partial(_versions_before, view, published),
    )
    return ComparedWith(baseline=baseline)


def _artifact_of(view: LayerView, version: Version) -> Callable[[], str | None]:
    def path() -> str | None:
        found = None if version.pruned else view.archive.artifact_if_whole(version)
        return str(found) if found else None

    return cache(path)


def _versions_before(view: LayerView, published: Version) -> list[Baseline]:
    """Return the latest good versions before the published one, as the layer's history."""
    with view.project.ledger.read() as records:
        before = Version.passed_id < published.passed_id
        found = records.versions(view.name, before, most=MOST_HISTORY)
        good = [each.version for each in found if not view.ledger.is_tainted(each)]
        versions = [records.version(view.name, each) for each in good]
    return [
        Baseline(Report.from_dict(each.report), artifact=_artifact_of(view, each))
        for each in versions
    ]


def _earlier_delivery(view: LayerView, published: Version, report: Report) -> ComparedWith:
    """Return the last good version of another delivery, as the baseline for a repaired delivery.

    A repair is meant to move its delivery, but not away from the good deliveries before it.
    """
    with view.project.ledger.read() as records:
        others = records.versions(view.name, KEPT, Version.source_hash != published.source_hash)
        good = next((each for each in others if not view.ledger.is_tainted(each)), None)
    return ComparedWith(
        baseline=Baseline(report, footprint_today(view, view.with_report(good))) if good else None,
        waivers=frozenset(waiver for waiver in report.waived if waiver.startswith(_MOVES)),
        inherited=frozenset(report.waived),
    )
