"""`accept`: pass what was rejected, or undo a recall. The next step carries the decision out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

from spatial_assets.checks.core.report import Report
from spatial_assets.checks.schema import Schema
from spatial_assets.pipeline.decisions.subjects import (
    Decided,
    accepts_less,
    findings_code,
    recent_recalls,
    recent_rejection,
    report_of,
    subject_of,
    subject_of_recall,
    title_of,
    was_rejected_otherwise,
)
from spatial_assets.pipeline.incidents import incidents
from spatial_assets.pipeline.incidents.recurring import lasting_remedy
from spatial_assets.pipeline.ownership.guarding import require_right_to_decide
from spatial_assets.pipeline.project import Project
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.ledger import recalls
from spatial_assets.resources.ledger.records import Records, typed_version
from spatial_assets.resources.ledger.snapshot import LedgerSnapshot
from spatial_assets.resources.ledger.tables import (
    Arrival,
    Decision,
    DecisionKind,
    IncidentKind,
    Outcome,
    ValidationRecord,
    Version,
)
from spatial_assets.wording import listed

Only = Literal["delivery", "recall"] | None


def accept(
    project: Project,
    name: str,
    *,
    arrival: int | None = None,
    version: str | None = None,
    findings: str | None = None,
    only: Only = None,
    who: str,
    why: str = "",
    dry_run: bool = False,
) -> Decided:
    """Waive the findings of a rejection, or undo a recall.

    Args:
        arrival: The number of the rejected delivery.
        version: The rejected build, or a version whose recall is to be undone.
        findings: The code that says which rejection of that delivery or build is meant.
        only: Whether the rejection or the recall is meant, where there are both.

    Raises:
        ConfigError: The subject is not waiting for a decision, or there is a doubt which is meant.
    """
    require_right_to_decide(project, name)
    if arrival is not None and (version is not None or only == "recall"):
        raise ConfigError("`--arrival` names a delivery. To undo a recall, give only `--version`.")

    with project.ledger.write(dry_run=dry_run) as records:
        acceptance = _Acceptance(project, records, name, who, why, dry_run)
        if arrival is not None:
            decided = acceptance.of_arrival(arrival, findings)
        elif version is not None:
            decided = acceptance.of_version(version, findings, only)
        else:
            decided = acceptance.of_latest(findings, only)
        incidents.close_mended(project, records)

    if acceptance.has_undone_recall and not dry_run:
        decided.lines[0] += incidents.tell_readers(project, name)
    return decided


@dataclass
class _Acceptance:
    """One `accept`, within the ledger's transaction."""

    project: Project
    records: Records
    name: str
    who: str
    why: str
    dry_run: bool
    has_undone_recall: bool = False

    @cached_property
    def _ledger(self) -> LedgerSnapshot:
        return self.records.snapshot([self.name])

    @cached_property
    def _rejection(self) -> ValidationRecord | None:
        """The layer's latest validation, if it was rejected or unreadable."""
        record = self._ledger.validated.get(self.name)
        if record is None or record.outcome not in (Outcome.REJECTED, Outcome.UNREADABLE):
            return None
        return self.records.whole(ValidationRecord, record.id)

    @cached_property
    def _latest_recall(self) -> list[Decision]:
        """The decisions, one per version, of the latest recall that holds the layer back."""
        return recalls.latest_recall(self.records, self._ledger, self.name)

    def of_arrival(self, number: int, findings: str | None) -> Decided:
        """Accept the delivery with this number."""
        arrival, latest = self.records.arrival(self.name, number), self._ledger.arrived[self.name]
        record = self._ledger.validated.get(self.name)
        if arrival.id == latest.id and self._rejection and self._rejection.arrival_id == arrival.id:
            return self._waive_named(self._rejection, findings)
        if self.records.has_passed(arrival.id) and not (
            record and record.outcome == Outcome.RECALLED
        ):
            return Decided([f"{self.name}: arrival {number} has already passed the gate."], False)
        if arrival.id != latest.id:
            raise self._refusal(f"Arrival {number} has been replaced by arrival {latest.number}.")
        if record is None or record.arrival_id != arrival.id:
            raise self._refusal(f"Arrival {number} has not been checked yet.")
        raise self._refusal(record.message)

    def of_version(self, start: str, findings: str | None, only: Only) -> Decided:
        """Accept the build with this id, or undo the recall of the version with it."""
        typed, build = typed_version(start), self._rejection
        if build and (
            build.arrival_id or only == "recall" or not str(build.version).startswith(typed)
        ):
            build = None

        # After a layer is renamed, its recall is under the old name.
        ours = [each for each in self._ledger.recalls if each.layer == self.name]
        named = [each for each in (*ours, *self._latest_recall) if each.subject.startswith(typed)]
        if only == "delivery":
            named = []

        if len({each.subject for each in named}) + bool(build) > 1:
            raise self._refusal(
                f'"{start}" names more than one rejected build or recalled version.'
            )
        if build:
            return self._waive_named(build, findings)
        if named:
            return self._undo([d for d in self._ledger.recalls if d.detail == named[0].detail])
        if any(each.version.startswith(typed) for each in self.records.versions(self.name)):
            return Decided(
                [f"{self.name}: version {typed} is neither rejected nor recalled."], False
            )
        raise self._refusal(f'No rejected build or recalled version "{start}" is waiting.')

    def of_latest(self, findings: str | None, only: Only) -> Decided:
        """Accept whatever is waiting, if the person cannot have meant anything else."""
        ledger, rejection, recall = self._ledger, self._rejection, self._latest_recall
        recent = recent_recalls(ledger, [self.name])
        has_recall = ledger.incident(self.name, IncidentKind.RECALL) or {*recall} & {*recent}
        if rejection and has_recall and only is None:
            raise self._refusal("It has both a rejected delivery and a recall.")

        if rejection and only != "recall":
            self._require_acceptable(rejection)
            self._require_findings(rejection, findings)
            self._require_no_other_rejection(partial(accepts_less, self.records, latest=rejection))
            return self._waive(rejection)

        if not recall or only == "delivery":
            raise ConfigError(f"{self.name} has no such rejection to accept or recall to undo.")
        if any(each.detail != recall[0].detail for each in recent):
            raise self._refusal("It has had more than one recall lately.")
        if only is None and recall[0].who != self.who:
            self._require_no_other_rejection(lambda _: True)
        return self._undo(recall)

    def _require_no_other_rejection(
        self, could_be_meant: Callable[[ValidationRecord], bool]
    ) -> None:
        """Refuse if the person may have an earlier rejection in mind."""
        records, rejection = self.records, self._rejection
        report = report_of(records, rejection) if rejection else None
        findings = report.findings if report else []
        other = recent_rejection(
            records, self._ledger, self.name, self.who, could_be_meant, findings
        )
        if other:
            raise self._refusal(
                f"You may mean {title_of(self.records, other)}, which was rejected ({other.cause}) "
                f"at {other.checked_at:%Y-%m-%d %H:%M} UTC. The layer has been checked again "
                "since."
            )

    def _require_findings(self, record: ValidationRecord, findings: str | None) -> None:
        """Refuse if `--findings` was given, and is not the code of this rejection."""
        report = report_of(self.records, record)
        if findings is not None and findings.strip().lower() != findings_code(report):
            raise self._rejected_again(record)

    def _require_acceptable(self, record: ValidationRecord) -> None:
        """Refuse a rejection that no accept can pass, or whose settings are not known."""
        report = report_of(self.records, record)
        if report is None:
            raise ConfigError(f"{self.name} cannot be accepted. {record.message}")
        if obstacles := [each.message for each in report.failures if not each.acceptable]:
            raise ConfigError(f"{self.name} cannot be accepted. {' '.join(obstacles)}")
        if record.settings is None:
            raise ConfigError(
                f"{self.name} has changed since it was rejected. Run `spatial-assets run` first."
            )

    def _waive_named(self, record: ValidationRecord, findings: str | None) -> Decided:
        """Accept a rejection that the person has named, if its findings are beyond doubt."""
        self._require_acceptable(record)
        self._require_findings(record, findings)
        if findings is None and was_rejected_otherwise(self.records, record):
            raise self._rejected_again(record)
        return self._waive(record)

    def _waive(self, record: ValidationRecord) -> Decided:
        """Record an accept of a rejection's findings, unless they are accepted already."""
        records, name = self.records, self.name
        report, title = report_of(records, record), title_of(records, record)
        assert report is not None
        assert record.settings is not None
        shaping = self.project.layer(name).shaping(record.settings)
        if records.waivers(record, shaping, after=record.decision_id).issuperset(report.findings):
            return Decided([f"{name}: {title} is already accepted."], False)

        scope = {"findings": report.findings, "shaping": shaping, "message": report.message}
        records.decide(name, DecisionKind.ACCEPT, record.subject, self.who, self.why, **scope)
        causes = dict.fromkeys([str(record.cause), *(each.check for each in report.failures[1:])])
        what = f"{title} despite {', '.join(causes)}"
        records.note_decision(name, f"accepted {what}", self.who, self.why)

        verb = "would accept" if self.dry_run else "accepted"
        return Decided([f"{name}: {verb} {what}. {record.message}", *self._remarks(record, report)])

    def _remarks(self, record: ValidationRecord, report: Report) -> Iterator[str]:
        """Yield what a person should know of an accept's consequences."""
        if recalled := self._recalled_version_of(record):
            undo = subject_of_recall(self._ledger, self.name, recalled).command("accept", self.name)
            yield (
                f"This delivery has the same content as version {recalled}, which was recalled. If "
                f"it gives that version again, it stays rejected until the recall is undone: {undo}"
            )
            return

        below = self.project.lineage.children[self.name]
        if below and any(each.check == Schema.name for each in report.failures):
            yield f"The layers that are built from it may need the old columns: {listed(below)}."
        if not self.dry_run:  # the count of accepts would include this one
            remedies = (lasting_remedy(self.records, self.name, each) for each in report.failures)
            yield from filter(None, remedies)

    def _recalled_version_of(self, record: ValidationRecord) -> str | None:
        """Return a recalled version that was made from the same bytes as this delivery."""
        if record.arrival_id is None:
            return None
        source_hash = self.records.whole(Arrival, record.arrival_id).source_hash
        same = self.records.versions(self.name, Version.source_hash == source_hash)
        return next((each.version for each in same if each.key in self._ledger.recalled), None)

    def _undo(self, mistaken: list[Decision]) -> Decided:
        recalls.undo(self.records, self.name, mistaken, self.who, self.why)
        self.has_undone_recall = True
        what = f"the recall of {', '.join(each.subject for each in mistaken)}"
        self.records.note_decision(self.name, f"undid {what}", self.who, self.why)
        return Decided([f"{self.name}: {'would undo' if self.dry_run else 'undid'} {what}."])

    def _rejected_again(self, record: ValidationRecord) -> ConfigError:
        title = title_of(self.records, record).capitalize()
        return self._refusal(f"{title} has been checked again, with other findings.")

    def _refusal(self, reason: str) -> ConfigError:
        """Return an error that gives the reason, and then each thing that can be accepted now."""
        records, ledger, name = self.records, self._ledger, self.name
        lines = [f"{name}: Nothing was recorded. {reason}"]
        if record := self._rejection:
            title = title_of(records, record).capitalize()
            lines.append(f"{title} is rejected ({record.cause}). {record.message}")
            if (report := report_of(records, record)) and report.is_acceptable:
                command = subject_of(records, ledger, record).command("accept", name)
                lines.append(f"If that is right:  {command}")

        # The versions of one recall share its time, and naming any of them undoes it.
        standing = [*self._latest_recall, *recent_recalls(ledger, [name])]
        for recall in {each.detail.get("at"): each for each in standing}.values():
            why = f": {recall.why.rstrip('.')}" if recall.why else ""
            lines.append(f"Version {recall.subject} was recalled by {recall.who}{why}.")
            command = subject_of_recall(ledger, name, recall.subject).command("accept", name)
            lines.append(f"If that was a mistake:  {command}")
        return ConfigError(*lines)
