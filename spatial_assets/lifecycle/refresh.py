"""Bring one layer up to date. Every route to a published file goes through here.

Each stage looks at the ledger and does what is missing, so a refresh can be killed anywhere and
the next one finishes the job.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum

from resources.errors import FrozenLayerError, ServiceError, SpatialAssetsError, StillArrivingError
from resources.ledger.tables import IncidentKind, Judgement, Outcome, Version
from sensors.standing import Standing
from spatial_assets.config import Layer, SourceLayer
from spatial_assets.gate.report import Report
from spatial_assets.lifecycle import incidents
from spatial_assets.lifecycle.audit import audit_version
from spatial_assets.lifecycle.builds import update_derived
from spatial_assets.lifecycle.intake import take_in
from spatial_assets.lifecycle.pruning import prune, sweep
from spatial_assets.lifecycle.serving import serve
from spatial_assets.lifecycle.sources import update_source
from spatial_assets.lifecycle.step import Step, locked_step
from spatial_assets.lifecycle.trials import MAP
from spatial_assets.project import Project


class Ending(StrEnum):
    PUBLISHED = "published"
    ROLLED_BACK = "rolled back"
    UNCHANGED = "unchanged"
    REJECTED = "rejected"
    FROZEN = "frozen"
    FAILED = "error"


@dataclass(frozen=True)
class Refreshed:
    layer: str
    ending: Ending
    version: Version | None = None
    """The one that is served now."""
    report: Report | None = None
    """On the delivery or build if that was rejected, and otherwise on the version."""
    problem: str = ""
    map_png: bytes | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def succeeded(self) -> bool:
        return self.ending in (Ending.PUBLISHED, Ending.ROLLED_BACK, Ending.UNCHANGED)


def refresh(project: Project, name: str) -> Refreshed:
    try:
        with locked_step(project, name) as step:
            return _refresh(step)
    except SpatialAssetsError as error:
        _record_failure(project, name, error)
        return Refreshed(name, Ending.FAILED, problem=str(error))
    except Exception as error:
        # Dagster gets the traceback, and `status` the gist.
        _record_failure(project, name, ServiceError(f"{type(error).__name__}: {error}".strip()))
        raise


def _refresh(step: Step) -> Refreshed:
    layer, notes = step.project.layer(step.name), []
    with step.ledger.write() as records:
        records.progress(step.name).attempts += 1
    sweep(step)
    before = step.standing()

    # A source that cannot be reached must not hold up a rollback or a repair.
    unreachable = None
    if isinstance(layer, SourceLayer):
        try:
            if passed_over := (sighting := take_in(step)).passed_over:
                notes.append(
                    f"Took {sighting.name}, the newest match, and passed over {_some(passed_over)}."
                )
        except SpatialAssetsError as error:
            unreachable = error

    try:
        terms = _update(step, layer)
    except FrozenLayerError as error:
        sweep(step)
        with step.ledger.write() as records:
            records.progress(step.name).attempts = 0
        return Refreshed(
            step.name, Ending.FROZEN, before.books.served.get(step.name), problem=str(error)
        )
    serve(step)

    after = step.standing()
    served = after.books.served.get(step.name)
    mended = step.name in before.frozen and step.name not in after.frozen
    what = f"Unfroze {step.name}: version {served and served.version} passed every check."
    incidents.settle(step.project, step.name if mended else None, what)
    prune(step)
    sweep(step)
    refreshed = _summary(step, before, after, notes)
    with step.ledger.write() as records:
        progress = records.progress(step.name)
        progress.terms, progress.attempts = terms, 0
        if unreachable is None:
            records.close(step.name, IncidentKind.FAILURE, "a refresh ran to its end")
    if unreachable:
        raise unreachable
    return refreshed


def _update(step: Step, layer: Layer) -> str:
    """Returns the terms that the layer is now up to date with."""
    with step.ledger.write() as records:
        records.progress(step.name).terms = None
    done = None
    # They change meanwhile if a person decides something, or if the update itself recalls.
    while (terms := step.standing().terms(step.name)) != done:
        if isinstance(layer, SourceLayer):
            update_source(step, layer)
        else:
            update_derived(step, layer)
        done = terms
    return terms


def _some(names: tuple[str, ...], most: int = 10) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def _record_failure(project: Project, name: str, error: SpatialAssetsError) -> None:
    # If it is the ledger that failed, the caller's message is the only record there can be.
    with suppress(SpatialAssetsError), project.ledger.write() as records:
        records.progress(name).attempts = 0
        if not isinstance(error, StillArrivingError):
            records.report_incident(name, IncidentKind.FAILURE, "error", str(error))


def _summary(step: Step, before: Standing, after: Standing, notes: list[str]) -> Refreshed:
    name, books = step.name, after.books
    served, judged = books.served.get(name), books.judged.get(name)
    if judged and after.incident(name, IncidentKind.REJECTION):
        report = _report_of(step, judged) if judged.outcome == Outcome.REJECTED else None
        ending = Ending.FAILED if judged.outcome == Outcome.UNREADABLE else Ending.REJECTED
        return Refreshed(
            name, ending, served, report, judged.message, _map(step, judged.quarantine), notes
        )
    if served is None or name in after.frozen:
        return Refreshed(
            name,
            Ending.FROZEN,
            served,
            problem="It was recalled, and has no good version to go back to.",
        )
    earlier, ending = before.books.published.get(name), Ending.UNCHANGED
    if earlier is None or earlier.id != books.published[name].id:
        ending = Ending.ROLLED_BACK if books.published[name].rollback else Ending.PUBLISHED
    current = judged and judged.version == served.version and _report_of(step, judged)
    report = current or Report.from_dict(step.version(served.version).report)
    if report.tally.set_aside and judged and judged.quarantine:
        notes = [*notes, f"The rows set aside are in {step.project.shown(judged.quarantine)}."]
    return Refreshed(name, ending, served, report, map_png=_map(step, served.folder), notes=notes)


def _report_of(step: Step, judged: Judgement) -> Report | None:
    with step.ledger.read() as records:
        stored = records.judgement(judged.id).report
    return Report.from_dict(stored) if stored else None


def _map(step: Step, folder: str | None) -> bytes | None:
    key = f"{folder}/{MAP}"
    return (step.store.archive / key).read_bytes() if folder and step.store.holds(key) else None


def audit(project: Project, name: str) -> Refreshed:
    """What a checks-only run does. It never looks at a pending delivery."""
    try:
        with locked_step(project, name) as step:
            served = step.standing().books.served.get(name)
            if served is None:
                return Refreshed(
                    name, Ending.FAILED, problem="It has no published version to check."
                )
            report = audit_version(step, served)
            ending = Ending.UNCHANGED if report.passed else Ending.REJECTED
            return Refreshed(
                name, ending, served, report, report.message, _map(step, served.folder)
            )
    except SpatialAssetsError as error:
        return Refreshed(name, Ending.FAILED, problem=str(error))
