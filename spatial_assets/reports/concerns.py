"""What needs a person: each stop, recall, failure and late delivery, with what to do about it.

`status`, `run`, the report, the notifications and the Dagster UI all show these.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from functools import cached_property

from spatial_assets.checks.core.report import Report
from spatial_assets.pipeline.decisions.commands import UNKNOWN_CRS, Command
from spatial_assets.pipeline.decisions.subjects import Subject, subject_of, subject_of_recall
from spatial_assets.pipeline.planning import overdue_sources
from spatial_assets.pipeline.project import Project
from spatial_assets.planner.plan import Action, Plan
from spatial_assets.planner.states import FROZEN_BECAUSE, State
from spatial_assets.reports.advice import NextStep, next_steps, still_served
from spatial_assets.resources.ledger.tables import (
    Incident,
    IncidentKind,
    Notice,
    Outcome,
    Topic,
    ValidationRecord,
)
from spatial_assets.wording import counted, listed, roughly

RUN = Command("run")
# A union may have hundreds of inputs, and only the first few get a step of their own.
MOST_STEPS = 4


class Urgency(StrEnum):
    """How much a concern matters, the gravest first."""

    UNSAFE = "unsafe"
    """Something that is published must not be used."""
    WAITING = "waiting"
    """A layer is held up until someone decides or mends something."""
    OVERDUE = "overdue"


@dataclass(frozen=True, kw_only=True)
class Concern:
    """One thing that needs a person."""

    layer: str
    urgency: Urgency
    heading: str
    """What has happened, in a word or two, such as "rejected (content)"."""
    finding: str
    use: str
    """A sentence on what may be used meanwhile, and what may not."""
    steps: Sequence[NextStep]
    since: datetime
    remarks: Sequence[str] = ()
    frozen: Sequence[str] = ()
    """The assets that must not be used because of it, in dependency order."""
    incident: Incident | None = None
    maps: str | None = None
    """The key of the archive folder whose maps show it."""

    @property
    def rank(self) -> tuple[int, datetime, str]:
        """A key that sorts the gravest concern first, and then the oldest."""
        return [*Urgency].index(self.urgency), self.since, self.layer


def heading_of(incident: Incident) -> str:
    """Return what an incident is called after its layer's name, such as "rejected (schema)"."""
    if incident.kind == IncidentKind.RECALL:
        return State.RECALLED
    if incident.kind == IncidentKind.CHECK:
        return State.CHECK_FAILED
    if incident.kind == IncidentKind.FAILURE or incident.cause == Outcome.UNREADABLE:
        return "error"
    return f"rejected ({incident.cause})"


class Concerns:
    """A project's concerns according to one plan. Each is worked out when it is first asked for."""

    def __init__(self, project: Project, plan: Plan) -> None:
        self._project, self._plan, self._ledger = project, plan, plan.ledger
        self._open_incidents = {incident.id: incident for incident in plan.ledger.incidents}
        self._rejections: dict[str, tuple[ValidationRecord, Subject]] = {}
        self._by_incident: dict[int, Concern] = {}

    @cached_property
    def overdue(self) -> set[str]:
        """The sources whose next delivery is overdue."""
        return overdue_sources(self._project, self._ledger)

    @cached_property
    def all(self) -> list[Concern]:
        """Every concern, the gravest first, and then the oldest."""
        incidents = self._ledger.incidents
        self._read_rejections([i.layer for i in incidents if i.kind == IncidentKind.REJECTION])
        found = [*map(self.of_incident, incidents)]
        # A layer that was given other inputs may no longer lie below the recall that froze it.
        covered = {name for concern in found for name in concern.frozen}
        others = [n for n in self._plan.lineage.layers if self.is_frozen(n) and n not in covered]
        found += [*map(self.of_freeze, others), *map(self.of_delay, self.overdue)]
        return sorted(found, key=lambda concern: concern.rank)

    def of_layer(self, name: str) -> list[Concern]:
        """Return one layer's concerns, the gravest first."""
        kinds = (
            IncidentKind.RECALL,
            IncidentKind.REJECTION,
            IncidentKind.CHECK,
            IncidentKind.FAILURE,
        )
        incidents = filter(None, (self._ledger.incident(name, kind) for kind in kinds))
        found = [*map(self.of_incident, incidents)]
        if name in self._plan.frozen and not self._ledger.incident(name, IncidentKind.RECALL):
            found.insert(0, self.of_freeze(name))
        return [*found, self.of_delay(name)] if name in self.overdue else found

    def of_notice(self, notice: Notice) -> Concern | None:
        """Return the concern that a notice is about, or None if that is over."""
        name = notice.layer
        if notice.topic == Topic.FROZEN:
            return self.of_freeze(name) if self.is_frozen(name) else None
        if notice.topic == Topic.OVERDUE:
            return self.of_delay(name) if name in self.overdue else None
        incident = self._open_incidents.get(notice.incident_id or 0)
        return self.of_incident(incident) if incident else None

    def is_frozen(self, name: str) -> bool:
        """Whether a recall has frozen this layer."""
        return name in self._plan.frozen

    def of_incident(self, incident: Incident) -> Concern:
        """Return the concern that an open incident is."""
        if incident.id not in self._by_incident:
            if incident.kind == IncidentKind.RECALL:
                concern = self._recall(incident)
            elif incident.kind == IncidentKind.REJECTION:
                concern = self._rejection(incident)
            else:
                concern = self._failure(incident)
            self._by_incident[incident.id] = concern
        return self._by_incident[incident.id]

    def of_freeze(self, name: str) -> Concern:
        """Return the concern of a layer that the recall of another layer has frozen."""
        plan, above = self._plan, self._plan.lineage.above([name])
        recalls = [
            incident
            for incident in self._ledger.incidents
            if incident.kind == IncidentKind.RECALL and incident.layer in above
        ]
        steps = [step for incident in recalls for step in self.of_incident(incident).steps]
        return Concern(
            layer=name,
            urgency=Urgency.UNSAFE,
            heading="frozen",
            finding=" ".join(plan.recalls_behind(name)) or FROZEN_BECAUSE[plan.frozen[name]],
            use="Do not use what is frozen.",
            steps=steps or [NextStep("To rebuild it", RUN)],
            since=(recalls[0].opened_at if recalls else self._ledger.recalls[0].decided_at),
            frozen=[name],
        )

    def of_delay(self, name: str) -> Concern:
        """Return the concern of a source whose next delivery is overdue."""
        last_at = self._ledger.arrived[name].seen_at
        every = self._project.source_layers[name].overdue_after
        assert every is not None
        steps = [
            NextStep("First", "ask the publisher when the next delivery will come"),
            NextStep("If it has come under another name", "edit `source` in layers.yaml"),
            NextStep("If deliveries are rarer now", "raise `expected_every` in layers.yaml"),
        ]
        if self._ledger.incident(name, IncidentKind.FAILURE):
            steps = [NextStep("First", "mend the layer's error, which may keep deliveries out")]
        return Concern(
            layer=name,
            urgency=Urgency.OVERDUE,
            heading="overdue",
            finding=f"Nothing has arrived since {self._project.when(last_at)}, although a "
            f"delivery is expected within {roughly(every.total_seconds())} of the last.",
            use=self.use_of(name),
            steps=steps,
            since=last_at + every,
        )

    def use_of(self, name: str) -> str:
        """Return a sentence on whether the layer's published version may be used."""
        served = self._ledger.served.get(name)
        if served and name in self._plan.check_failures and name not in self._plan.frozen:
            return f"Version {served.version} is published, and is the one that failed your check."
        if served and name not in self._plan.frozen and self._is_file_in_doubt(name):
            return (
                f"The ledger's published version is {served.version}, but the file in the store "
                "is not known to hold that version."
            )
        return still_served(self._project, served, frozen=name in self._plan.frozen)

    def _is_file_in_doubt(self, name: str) -> bool:
        """Whether a layer has failed, and its own file is not as the ledger last wrote it."""
        outputs = self._plan.seen.outputs.get(name)
        if outputs is None or not self._ledger.incident(name, IncidentKind.FAILURE):
            return False
        target, stamp = next(iter(outputs.exports.items()))
        version = self._ledger.served[name].version
        return not self._ledger.progress[name].holds(target, version, stamp)

    def successor_to_check(self, name: str, incident_id: int | None) -> NextStep | None:
        """Return a step on the published version, if an incident recalled only older versions.

        A version that was published before the recall was not tested for the recalled changes.
        """
        published, ledger = self._ledger.published.get(name), self._ledger
        recalls = [each for each in ledger.recalls if each.detail["incident"] == incident_id]
        if not (recalls and published) or published.rollback or name in self._plan.frozen:
            return None
        if published.published_at > max(each.decided_at for each in recalls):
            return None
        return NextStep(
            f"Version {published.version} came after the recalled version, and may have the same "
            "fault. If so",
            Subject(version=published.version).command("recall", name),
        )

    def all_clear(self, name: str) -> str:
        """Return a sentence on what a layer serves, now that it has no concern."""
        if (published := self._ledger.published.get(name)) is None:
            return still_served(self._project, None)
        if published.rollback:
            return f"It was rolled back to version {published.version}, which may be used."
        return f"Version {published.version} is published, and may be used."

    def has_been_replaced(self, name: str, since: datetime) -> bool:
        """Whether the layer has published a version since that moment."""
        return name in self._ledger.published and self._ledger.published[name].published_at > since

    def rejected(self, name: str) -> tuple[ValidationRecord, Subject]:
        """Return a layer's rejected validation with its report, and how `accept` names it."""
        if name not in self._rejections:
            self._read_rejections([name])
        return self._rejections[name]

    def _read_rejections(self, names: list[str]) -> None:
        """Read these layers' rejections in one query, since there may be thousands."""
        with self._project.ledger.read() as records:
            for record in records.validations([self._ledger.validated[name].id for name in names]):
                self._rejections[record.layer] = record, subject_of(records, self._ledger, record)

    def _rejection(self, incident: Incident) -> Concern:
        name, project = incident.layer, self._project
        record, subject = self.rejected(name)
        report = Report.from_dict(record.report) if record.report else None

        remarks = []
        if record.quarantine:
            remarks.append(f"What was rejected is kept in {project.store.shown(record.quarantine)}")
        if report and (aside := report.tally.set_aside):
            rows = counted(aside, "row")
            remarks.append(
                f"`quarantine_up_to` sets aside {rows}, even if you accept the rejection."
            )

        if self._is_due(name, Action.VALIDATE):
            steps = [NextStep("It is to be checked again", RUN)]
        else:
            source, served = project.source_layers.get(name), self._ledger.served.get(name)
            steps = next_steps(name, source, report, served, subject)
            if record.outcome == Outcome.RECALLED and name not in self._plan.frozen:
                steps.append(self._undoing(name, str(record.version)))
            if source is None and not (report and report.is_acceptable):
                steps.insert(0, NextStep("To mend it", "edit its definition, or mend its input"))

        return Concern(
            layer=name,
            urgency=Urgency.WAITING,
            heading=heading_of(incident),
            finding=incident.summary,
            use=self.use_of(name),
            steps=steps,
            since=incident.opened_at,
            remarks=remarks,
            incident=incident,
            maps=record.quarantine,
        )

    def _failure(self, incident: Incident) -> Concern:
        title = "Once the cause is mended, try again"
        if incident.kind == IncidentKind.CHECK:
            title = "To evaluate it again"
        steps = [NextStep(title, Command("run", incident.layer))]
        progress = self._ledger.progress.get(incident.layer)
        if progress and progress.fetch_failed and incident.layer in self._ledger.served:
            steps.append(NextStep("Or, if it has gone for good", "`retired: true` in layers.yaml"))
        return Concern(
            layer=incident.layer,
            urgency=Urgency.WAITING,
            heading=heading_of(incident),
            finding=incident.summary,
            use=self.use_of(incident.layer),
            steps=steps,
            since=incident.opened_at,
            incident=incident,
        )

    def _recall(self, incident: Incident) -> Concern:
        name, plan = incident.layer, self._plan
        reach = {name, *plan.lineage.below([name])}
        frozen = [each for each in plan.lineage.order if each in reach and each in plan.frozen]
        served = self._ledger.served.get(name)
        is_served = served is not None and served.key in self._ledger.recalled

        remarks, steps = self._way_out_of_recall(name, frozen)
        if served and is_served:
            steps.append(self._undoing(name, served.version))
        if doubt := self.successor_to_check(name, incident.id):
            steps.insert(0, doubt)

        uses = [] if name in frozen else [self.use_of(name)]
        if frozen:
            verb = "is" if len(frozen) == 1 else "are"
            uses.insert(0, f"Do not use {listed(frozen)}, which {verb} frozen.")
        return Concern(
            layer=name,
            urgency=Urgency.UNSAFE if frozen else Urgency.WAITING,
            heading=heading_of(incident),
            finding=self._who_recalled(incident),
            use=" ".join(uses),
            steps=steps,
            since=incident.opened_at,
            remarks=remarks,
            frozen=frozen,
            incident=incident,
            maps=served.folder if served and is_served else None,
        )

    def _who_recalled(self, incident: Incident) -> str:
        """Return a sentence for each recall in an incident that still stands."""
        versions: dict[tuple[str, str], list[str]] = {}
        for recall in reversed(self._ledger.recalls):
            if recall.detail["incident"] == incident.id:
                versions.setdefault((recall.who, recall.why), []).append(recall.subject)
        sentences = [
            f"{'Version' if len(ids) == 1 else 'Versions'} {listed(ids)} "
            f"{'was' if len(ids) == 1 else 'were'} recalled by {who}"
            + (f": {why.rstrip('.')}." if why else ".")
            for (who, why), ids in versions.items()
        ]
        return " ".join(sentences) or "The recall has been undone."

    def _way_out_of_recall(self, name: str, frozen: list[str]) -> tuple[list[str], list[NextStep]]:
        """Return remarks on what a recall's incident waits for, and the steps that would end it."""
        plan = self._plan
        # Another run would only repeat the error of a layer below that has failed.
        can_go_on = [n for n in frozen if not self._ledger.incident(n, IncidentKind.FAILURE)]
        if any(self._is_due(n, Action.ROLL_BACK, Action.VALIDATE) for n in (name, *can_go_on)):
            return [], [NextStep("To roll back and rebuild", RUN)]
        if not frozen or all(each in plan.lineage.own for each in frozen):
            return [], [NextStep("To close the incident", RUN)]
        if name not in plan.frozen:
            remark = f"{name} serves no recalled version. What is frozen waits on another incident."
            return [remark], [NextStep("To see that incident", Command("status"))]

        if name not in plan.lineage.sources:
            steps = [NextStep("If its definition is wrong", "edit the definition, and run again")]
            for parent in plan.lineage.parents[name]:
                if (served := self._ledger.served.get(parent)) and parent not in plan.frozen:
                    recall = Subject(version=served.version).command("recall", parent)
                    steps.append(NextStep(f"If its input {parent} is wrong", recall))
            return ["It stays frozen until its definition or an input changes."], steps[:MOST_STEPS]

        latest = Subject(arrival=self._ledger.arrived[name].number)
        remark = "There is no good version to go back to, so it is frozen until a delivery passes."
        return [remark], [
            NextStep("Ask the publisher for a new delivery", Command("evidence", name)),
            NextStep(
                "Or, if only its CRS is wrong", latest.command("repair", name, crs=UNKNOWN_CRS)
            ),
        ]

    def _undoing(self, name: str, version: str) -> NextStep:
        undo = subject_of_recall(self._ledger, name, version).command("accept", name)
        return NextStep("If the recall was a mistake", undo)

    def _is_due(self, name: str, *actions: Action) -> bool:
        return any(task.action in actions for task in self._plan.tasks(name))
