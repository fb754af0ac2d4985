"""`diff`: compare two versions of a layer, or a version and what was rejected.

This takes no lock, and records nothing.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from spatial_assets.checks.core.neighbour import Neighbour
from spatial_assets.checks.core.report import Report
from spatial_assets.gate.collecting import ARTIFACT
from spatial_assets.layers.base import FeatureLayer
from spatial_assets.layers.settings.values import parse_moment, parsed
from spatial_assets.pipeline.project import Project
from spatial_assets.pipeline.step import LayerView, layer_view
from spatial_assets.pipeline.validating.deliveries import read_delivery, repairs_and_waivers
from spatial_assets.pipeline.validating.neighbours import Neighbourhood
from spatial_assets.pipeline.versions.changes import placed_like
from spatial_assets.pipeline.versions.regridding import artifact_with_grids_of
from spatial_assets.pipeline.versions.retrieval import kept_version
from spatial_assets.planner.states import taint_of
from spatial_assets.resources.diff.artifact import Artifact
from spatial_assets.resources.diff.comparison import Diff, compare
from spatial_assets.resources.errors import ConfigError, DamagedError, DeliveryError
from spatial_assets.resources.ledger.tables import Outcome, Publication, ValidationRecord, Version
from spatial_assets.resources.storage.store import storage_failures
from spatial_assets.wording import counted


@dataclass(frozen=True)
class VersionDiff:
    """The differences between two sides, with the ids of their versions and notes for the user."""

    old: str
    new: str | None
    """The newer version's id, or None if that side is a rejected delivery or build."""
    diff: Diff
    notes: list[str]


@contextmanager
def compared(
    project: Project, name: str, old: str | None, new: str | None, *, pending: bool
) -> Iterator[VersionDiff]:
    """Give the comparison of two versions, or with `pending` of `old` and what was rejected.

    `new` is the published version by default, and `old` the latest other version that was
    published. With `pending`, `old` is the published version by default. The comparison's files
    last only as long as the context does.
    """
    layer = project.layer(name)
    if not isinstance(layer, FeatureLayer):
        raise ConfigError(
            f"{name} is a tile set, which has no rows to compare. Compare its inputs."
        )

    with storage_failures(name), layer_view(project, name) as view:
        if pending:
            before, after = _kept(view, old), None
            theirs, notes = _rejected(view, before)
            ours = _artifact(view, before)
        else:
            after = _kept(view, new)
            before = _kept(view, _published_before(view, after) if old is None else old)
            ours, theirs, notes = _artifact(view, before), _artifact(view, after), []
            if again := artifact_with_grids_of(view, before, after):
                ours = Artifact(again, replace(ours.report, grids=theirs.report.grids))

        for version in filter(None, (before, after)):
            if state := taint_of(version, view.ledger):
                notes.append(f"Version {version.version} is {state}.")
        diff = compare(ours, theirs, layer.key, layer.criteria().is_volatile)
        yield VersionDiff(before.version, after.version if after else None, diff, notes)


def _kept(view: LayerView, typed: str | None) -> Version:
    """Return the kept version that an id or a time names, or for None the published version."""
    name = view.name
    if name not in view.ledger.served:
        raise ConfigError(f"{name} has not been published yet, so there is nothing to compare.")
    if typed is None:
        return view.with_report(view.ledger.served[name])

    time = typed if "-" in typed else None  # a date has hyphens, and an id has none
    moment = parsed(name, partial(parse_moment, zone=view.project.config.timezone), time)
    return view.with_report(kept_version(view, moment or typed))


def _published_before(view: LayerView, served: Version) -> str:
    """Return the id of the most recently published version other than `served`."""
    with view.project.ledger.read() as records:
        if earlier := records.latest(Publication, view.name, Publication.version != served.version):
            return earlier.version
    problem = f"{view.name} has published only one version, so there is nothing to compare."
    if view.ledger.validated[view.name].outcome == Outcome.REJECTED:
        problem += " To see what was rejected, add --pending."
    raise ConfigError(problem)


def _artifact(view: LayerView, version: Version) -> Artifact:
    if path := view.archive.artifact_if_whole(version):
        return Artifact(path, Report.from_dict(version.report))
    place = view.project.store.shown(version.artifact)
    raise DamagedError(f"{place} is lost, or is not as it was written.")


def _rejected(view: LayerView, published: Version) -> tuple[Artifact, list[str]]:
    """Return the artifact of the latest rejected delivery or build, and notes on it."""
    name = view.name
    with view.project.ledger.read() as records:
        record = records.whole(ValidationRecord, view.ledger.validated[name].id)
    if record.outcome == Outcome.PASSED:
        raise ConfigError(f"{name} has no rejected delivery or build. Leave --pending out.")
    if record.outcome == Outcome.UNREADABLE:
        raise DeliveryError(f"{name}: the latest delivery is unreadable. {record.message}")

    artifact = _delivery(view, record, published) if record.arrival_id else _build(view, record)
    report, notes = artifact.report, []
    if report.tally.set_aside:
        aside = counted(report.tally.set_aside, "row")
        notes.append(f"`quarantine_up_to` sets aside {aside}, even if you accept the rejection.")
    if report.crs_failed:
        notes.append(
            f"It failed the CRS check ({report.verdict}). Rows that have no place on Earth are "
            "compared as having no geometry."
        )
    return artifact, notes


class _NoNeighbours(Neighbourhood):
    """An empty neighbourhood.

    Neighbours bear only on the verdict, and looking at them would store their previews.
    """

    def layers(self) -> list[Neighbour]:
        return []


def _delivery(view: LayerView, record: ValidationRecord, published: Version) -> Artifact:
    """Read a rejected delivery again, and return its artifact with the grids of `published`."""
    arrival = view.ledger.arrived[view.name]
    path = view.archive.delivery(view.name, arrival.source_hash)
    if arrival.id != record.arrival_id or path is None:
        raise ConfigError(
            f"{view.name} has changed since it was rejected. Run `spatial-assets run` first."
        )

    repairs, waivers = repairs_and_waivers(view, arrival, record)
    # Rules change the rows only by setting some aside, and may need a layer that is frozen now.
    has_aside = bool(record.report and record.report["tally"]["set_aside"])
    validation = read_delivery(
        view, path, repairs, _NoNeighbours(view), waivers, with_rules=has_aside
    )
    return placed_like(view, validation, published)


def _build(view: LayerView, record: ValidationRecord) -> Artifact:
    """Return the artifact of a rejected build, from its quarantine folder."""
    store, file = view.project.store, f"{record.quarantine}/{ARTIFACT}"
    if not (record.quarantine and record.report and store.holds(file)):
        raise ConfigError(f"The rejected build of {view.name} was not kept. {record.message}")
    return Artifact(store.fetch(file, view.scratch), Report.from_dict(record.report))
