"""What a run would do to one layer, according to the rehearsal of `check --project`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from spatial_assets.checks.core.report import Report
from spatial_assets.cli.check.results import CheckResult
from spatial_assets.cli.check.targets import Target
from spatial_assets.maps.files import Map, stored_change_map, stored_maps
from spatial_assets.pipeline.project import Project
from spatial_assets.planner.plan import Plan
from spatial_assets.planner.states import State
from spatial_assets.resources.ledger.snapshot import LedgerSnapshot
from spatial_assets.resources.ledger.tables import Outcome, ValidationRecord
from spatial_assets.wording import listed


class Effect(StrEnum):
    """What a run would do to a layer."""

    ERROR = "error"
    REJECTED = "rejected"
    WAITING = "waiting"
    """It would not be built, since an input is frozen or has no version."""
    CHANGED = "changed"
    NEW = "new"
    UNCHANGED = "unchanged"


@dataclass(frozen=True, kw_only=True)
class Preview:
    """One layer's verdict, and how it would differ from what is published."""

    result: CheckResult
    effect: Effect
    features_before: int | None = None
    features: int | None = None
    changes: dict[str, int] | None = None
    """The counts that `diff` would give, if the layer's rows were compared."""
    remarks: Sequence[str] = ()
    """Sentences on the columns that would come or go, and the warnings."""
    maps: Sequence[Map] = ()

    @property
    def outcome(self) -> str:
        """The effect in a word or two, such as "rejected (schema)"."""
        if self.effect is Effect.REJECTED:
            return f"rejected ({self.result.reason})"
        return self.effect

    @property
    def size(self) -> str:
        """The number of features, or "742 to 750" if the published version has another number."""
        if self.features is None:
            return ""
        if self.features_before in (None, self.features):
            return f"{self.features:,}"
        return f"{self.features_before:,} to {self.features:,}"

    @property
    def sentences(self) -> list[str]:
        """Why the layer would be stopped, and what else is worth a look."""
        is_held = self.effect in (Effect.ERROR, Effect.REJECTED, Effect.WAITING)
        return [self.result.message, *self.remarks] if is_held else [*self.remarks]

    def to_dict(self) -> dict[str, Any]:
        """Return the preview as `check --project --json` gives it."""
        return self.result.to_dict() | {
            "effect": self.effect,
            "features_before": self.features_before,
            "changes": self.changes,
        }


def preview_of(
    project: Project, plan: Plan, before: LedgerSnapshot, name: str, error: str | None
) -> Preview:
    """Return a layer's preview, from the rehearsal's ledger as it was `before` and as it is now."""
    source, published = project.source_layers.get(name), before.served.get(name)
    file = Target(source.source, None).file if source else project.main_file(name)
    size_before = published.features if published else None
    if error:
        result = CheckResult(name, file, name, message=error)
        return Preview(result=result, effect=Effect.ERROR, features_before=size_before)

    latest = plan.ledger.validated.get(name)
    is_retired = name in plan.lineage.retired and (latest is None or plan.gives_up_delivery(name))
    if is_retired or latest is None or (plan.obstacles[name] and plan.state(name) is not State.OK):
        why = "It is retired." if is_retired else plan.reason(name)
        result = CheckResult(name, file, name, reason=None, message=why)
        effect = Effect.UNCHANGED if is_retired else Effect.WAITING
        return Preview(result=result, effect=effect, features_before=size_before)

    with project.ledger.read() as records:
        record = records.whole(ValidationRecord, latest.id)
        last = records.version(name, published.version).report if published else None
    result = _result(plan, record, file)
    if (report := result.report) is None:
        return Preview(result=result, effect=Effect.ERROR, features_before=size_before)

    remarks: list[str] = []
    was_checked_again = name not in before.validated or before.validated[name].id != record.id
    if was_checked_again:
        if last:
            remarks += _column_changes(Report.from_dict(last), report)
        remarks += report.warnings
    served = plan.ledger.served.get(name)
    if not result.passed and served and published and served.version != published.version:
        remarks.append(f"It would serve version {served.version}, of an earlier delivery.")

    preview = Preview(
        result=result,
        effect=Effect.REJECTED,
        features_before=size_before,
        features=report.tally.written,
        remarks=remarks,
    )
    if not result.passed:
        return replace(preview, changes=report.changes, maps=_maps(project, record.quarantine))

    served, publication = plan.ledger.served[name], plan.ledger.published[name]
    if published and published.version == served.version:
        return replace(preview, effect=Effect.UNCHANGED, features=served.features)
    maps = [] if published else _maps(project, served.folder)
    if publication.change_map and (
        found := stored_change_map(project.store, publication.change_map)
    ):
        maps = [found]
    return replace(
        preview,
        effect=Effect.CHANGED if published else Effect.NEW,
        features=served.features,
        changes=publication.changes,
        maps=maps,
    )


def _maps(project: Project, folder: str | None) -> list[Map]:
    """Return the first map of a folder, which may be in the real archive."""
    if folder is None or not project.store.holds(folder):
        return []
    with project.store.scratch(".maps") as scratch:
        project.store.fetch(folder, scratch)
    return stored_maps(project.store, folder)[:1]


def _column_changes(last: Report, now: Report) -> list[str]:
    """Return a sentence on the columns that would come, and one on those that would go."""
    before, after = ([column.name for column in each.columns] for each in (last, now))
    changes = {
        "gain": [name for name in after if name not in before],
        "lose": [name for name in before if name not in after],
    }
    return [
        f"It would {verb} the column{'s' if len(names) > 1 else ''} {listed(names)}."
        for verb, names in changes.items()
        if names
    ]


def _result(plan: Plan, record: ValidationRecord, file: str) -> CheckResult:
    """Return what a layer's latest validation says."""
    name = record.layer
    if record.outcome == Outcome.UNREADABLE or not record.report:
        return CheckResult(name, file, name, message=record.message)

    report = Report.from_dict(record.report)
    result = CheckResult(name, file, name, report, report.reason, record.message)
    if report.passed and f"{name}@{record.version}" in plan.ledger.recalled:
        message = f"It gives version {record.version}, which was recalled."
        if name in plan.frozen or plan.state(name) is State.REJECTED:
            return replace(result, reason=Outcome.RECALLED, message=message)
        served = plan.ledger.served[name].version
        return replace(result, message=f"{message} Version {served} is served in its place.")
    return result
