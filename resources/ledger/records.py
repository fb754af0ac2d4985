"""The questions asked of the ledger and the entries made in it, within one transaction."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.orm import Session, undefer

from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.ledger.queries import STANDING_RECALLS, snapshot_queries
from spatial_assets.resources.ledger.snapshot import LedgerSnapshot
from spatial_assets.resources.ledger.tables import (
    Alteration,
    Arrival,
    Decision,
    DecisionKind,
    Event,
    Incident,
    IncidentKind,
    Notice,
    Outcome,
    Progress,
    Publication,
    Table,
    ValidationRecord,
    Version,
    now,
)

GATE = "the gate"
# A person who types 2 means the second version, and not the one whose id begins with a 2.
SHORTEST_VERSION = 4
KEPT = Version.pruned == sa.false()
Condition = sa.ColumnExpressionArgument[bool]
Row = TypeVar("Row", bound=Table)
Numbered = TypeVar(
    "Numbered", Arrival, ValidationRecord, Publication, Decision, Incident, Alteration
)


def typed_version(start: str) -> str:
    """Return the start of a version's id as the ledger spells it, if it is long enough."""
    typed = start.strip().lower()
    if len(typed) < SHORTEST_VERSION:
        raise ConfigError(
            f'"{start}" is too short for a version. Give at least the first {SHORTEST_VERSION} '
            "characters of an id that `spatial-assets history` lists."
        )
    return typed


@dataclass(frozen=True)
class Records:
    """The ledger's queries and entries in one transaction of `Ledger.read` or `Ledger.write`."""

    session: Session

    def add(self, row: Row) -> Row:
        """Insert a row and return it, with its id and defaults filled in."""
        self.session.add(row)
        self.session.flush()
        return row

    def snapshot(self, layers: Collection[str] | None = None) -> LedgerSnapshot:
        """Return the latest entries of these layers, or of every layer if `layers` is None.

        If a rejection of theirs rests on other layers, the snapshot also has the latest arrival,
        decision and publication of those layers, from which their state stamps are made.
        """
        found = self._snapshot(layers)
        rests_on = {name for layer in found.validated for name in found.rests_on(layer)}
        if layers is None or rests_on.issubset(layers):
            return found
        wider = self._snapshot(rests_on.union(layers))
        return replace(
            found, arrived=wider.arrived, decided=wider.decided, published=wider.published
        )

    def _snapshot(self, layers: Collection[str] | None) -> LedgerSnapshot:
        queries = snapshot_queries(of_all=layers is None)

        def rows(query: sa.Select[Any]) -> list[Any]:
            return list(self.session.scalars(query, {"layers": [*(layers or ())]}))

        def by_layer(query: sa.Select[Any]) -> dict[str, Any]:
            return {row.layer: row for row in rows(query)}

        decided, recalls = by_layer(queries.decided), self.standing_recalls()
        return LedgerSnapshot(
            served=by_layer(queries.served),
            published=by_layer(queries.published),
            arrived=by_layer(queries.arrived),
            validated=by_layer(queries.validated),
            decided=decided,
            amended=by_layer(queries.amended) if decided else {},
            newest_good=self._newest_good(decided, recalls) if decided else {},
            progress=by_layer(queries.progress),
            recalls=recalls,
            incidents=rows(queries.incidents),
        )

    def _newest_good(self, layers: Collection[str], recalls: list[Decision]) -> dict[str, Version]:
        """Return the newest kept, whole and unrecalled version of each layer that had a recall."""
        had_recall = sa.select(Decision.layer).where(
            Decision.layer.in_(layers), Decision.kind == DecisionKind.RECALL
        )
        kept = sa.select(Version).where(Version.layer.in_(had_recall), KEPT, ~Version.damaged)
        recalled = {(recall.layer, recall.subject) for recall in recalls}
        versions = self.session.scalars(kept.order_by(Version.passed_id))
        return {v.layer: v for v in versions if (v.layer, v.version) not in recalled}

    def standing_recalls(self) -> list[Decision]:
        """Return the recalls of all layers that have not been undone, newest first."""
        return list(self.session.scalars(STANDING_RECALLS))

    def history(
        self,
        table: type[Numbered],
        layer: str,
        *conditions: Condition,
        most: int | None = None,
    ) -> list[Numbered]:
        """Return a layer's rows of this table that meet the conditions, newest first."""
        query = sa.select(table).where(table.layer == layer, *conditions).order_by(table.id.desc())
        return list(self.session.scalars(query.limit(most)))

    def latest(self, table: type[Numbered], layer: str, *conditions: Condition) -> Numbered | None:
        """Return a layer's newest row of this table that meets the conditions, if it has one."""
        return next(iter(self.history(table, layer, *conditions, most=1)), None)

    def whole(self, table: type[Row], key: object) -> Row:
        """Return the row with this primary key, with its deferred columns, such as a report."""
        return self.session.get_one(table, key, options=[undefer("*")], populate_existing=True)

    def validations(self, ids: Collection[int]) -> list[ValidationRecord]:
        """Return the validations that have these ids, with their reports."""
        query = sa.select(ValidationRecord).where(ValidationRecord.id.in_(ids))
        return list(self.session.scalars(query.options(undefer(ValidationRecord.report))))

    def version(self, layer: str, version: str) -> Version:
        """Return a layer's version by its full id, with its report. The version must exist."""
        return self.whole(Version, (layer, version))

    def versions(
        self, layer: str, *conditions: Condition, most: int | None = None
    ) -> Iterator[Version]:
        """Return a layer's versions that meet the conditions, the latest to pass the gate first."""
        query = sa.select(Version).where(Version.layer == layer, *conditions)
        return iter(self.session.scalars(query.order_by(Version.passed_id.desc()).limit(most)))

    def version_named(self, layer: str, start: str) -> Version:
        """Return the version whose id begins with `start`, which a person has typed.

        Raises:
            ConfigError: `start` is too short, or does not match exactly one version.
        """
        typed = typed_version(start)
        named = [each for each in self.versions(layer) if each.version.startswith(typed)]
        if len(named) != 1:
            raise ConfigError(
                f'{layer} has no single version "{start}". '
                f"`spatial-assets history {layer}` lists them."
            )
        return named[0]

    def arrival(self, layer: str, number: int) -> Arrival:
        """Return the delivery that has this number, which a person has typed."""
        if found := self.latest(Arrival, layer, Arrival.number == number):
            return found
        raise ConfigError(
            f"{layer} has no arrival {number}. `spatial-assets history {layer}` lists what it has."
        )

    def last_untainted(self, layer: str, ledger: LedgerSnapshot) -> Version | None:
        """Return the layer's newest version that is not tainted, with its report, or None."""
        query = sa.select(Version).where(Version.layer == layer).order_by(Version.passed_id.desc())
        with closing(self.session.scalars(query.execution_options(yield_per=8))) as versions:
            found = next((each for each in versions if not ledger.is_tainted(each)), None)
        return self.version(layer, found.version) if found else None

    def quarantined(self, layer: str) -> list[ValidationRecord]:
        """Return the layer's validations that still have a quarantine folder, newest first.

        They are sorted here, or the database would walk the whole history.
        """
        which = ValidationRecord.layer == layer, ValidationRecord.quarantine > ""
        found = self.session.scalars(sa.select(ValidationRecord).where(*which))
        return sorted(found, key=lambda record: -record.id)

    def kept_arrivals(self, layer: str) -> list[Arrival]:
        """Return the layer's arrivals that have not been pruned, newest first."""
        which = Arrival.layer == layer, Arrival.pruned == sa.false()
        return sorted(self.session.scalars(sa.select(Arrival).where(*which)), key=lambda a: -a.id)

    def kept_folders(self, layer: str) -> set[str]:
        """Return the archive's folders of the layer's kept versions and deliveries."""
        versions = {version.folder for version in self.versions(layer, KEPT)}
        return versions | {arrival.folder for arrival in self.kept_arrivals(layer)}

    def last_pass(self, version: Version) -> ValidationRecord:
        """Return the validation that the version last passed, with its report."""
        return self.whole(ValidationRecord, version.passed_id)

    def published_since(self, layer: str, moment: datetime) -> set[str]:
        """Return the ids of the versions that the layer has served at any time since `moment`."""
        query = sa.select(Publication.version, Publication.published_at)
        query = query.where(Publication.layer == layer).order_by(Publication.id.desc())
        found = set()
        with closing(self.session.execute(query.execution_options(yield_per=64))) as newest_first:
            for version, published_at in newest_first:
                found.add(version)
                if published_at <= moment:
                    break
        return found

    def kept_ancestors(self, layers: Collection[str]) -> set[str]:
        """Return every `layer@version` that a kept version of these layers descends from."""
        query = sa.select(Version.ancestors).where(Version.layer.in_(layers), KEPT)
        return {key for ancestors in self.session.scalars(query) for key in ancestors}

    def last_publication_id(self) -> int:
        """Return the id of the latest publication of any layer, or 0 if there is none."""
        return self.session.scalar(sa.select(sa.func.max(Publication.id))) or 0

    def published_layers(self) -> set[str]:
        """Return the layers that have ever had a version published."""
        return set(self.session.scalars(sa.select(Publication.layer).distinct()))

    def publications_after(self, publication_id: int) -> list[Publication]:
        """Return the publications of all layers that came after this one, oldest first."""
        query = sa.select(Publication).where(Publication.id > publication_id)
        return list(self.session.scalars(query.order_by(Publication.id)))

    def alterations_since(self, moment: datetime, *conditions: Condition) -> list[Alteration]:
        """Return the alterations found since `moment` that meet the conditions, oldest first."""
        query = sa.select(Alteration).where(Alteration.found_at >= moment, *conditions)
        return list(self.session.scalars(query.order_by(Alteration.id)))

    def layers_to_upgrade(self) -> set[str]:
        """Return the layers whose receipts and tables await the ledger's new id."""
        return set(self.session.scalars(sa.select(Progress.layer).where(Progress.needs_upgrade)))

    def add_validation(self, record: ValidationRecord) -> None:
        """Insert a validation, and mark it as `counted` if it is the first of its arrival."""
        counted = ValidationRecord.arrival_id == record.arrival_id, ValidationRecord.counted
        if record.arrival_id:
            record.counted = not self.session.scalar(sa.select(sa.exists().where(*counted)))
        self.add(record)

    def has_passed(self, arrival_id: int) -> bool:
        """Whether any validation of this arrival has passed."""
        passed = (
            ValidationRecord.arrival_id == arrival_id,
            ValidationRecord.outcome == Outcome.PASSED,
        )
        return bool(self.session.scalar(sa.select(sa.exists().where(*passed))))

    def keep_version(self, new: Version, passed: ValidationRecord) -> None:
        """Enter a version that has passed this validation.

        A version that has passed before keeps its first entry. That entry gains any new waivers,
        takes the new recipe and checksums, and stops counting as pruned or damaged.
        """
        stored = self.session.get(Version, (new.layer, new.version)) or self.add(new)
        stored.waive(new.report["waived"])
        stored.recipe, stored.checksums, stored.size = new.recipe, new.checksums, new.size
        stored.passed_id, stored.pruned, stored.damaged = passed.id, False, False

    def decide(
        self, layer: str, kind: DecisionKind, subject: str, who: str, why: str, **detail: object
    ) -> None:
        """Enter a decision. Further keyword arguments become its `detail`."""
        self.add(Decision(layer=layer, kind=kind, subject=subject, who=who, why=why, detail=detail))

    def waivers(
        self, record: ValidationRecord, shaping: dict[str, Any], after: int = 0
    ) -> frozenset[str]:
        """Return the findings that have been accepted for this record's delivery or build.

        An accept counts only if it was made under the same `shaping` settings, by which the layer
        is read or built, and if its decision id is greater than `after`.
        """
        accepts = self.decisions(record.layer, DecisionKind.ACCEPT, record.subject)
        held = [
            each for each in accepts if each.id > after and each.detail.get("shaping") == shaping
        ]
        return frozenset(finding for accept in held for finding in accept.detail["findings"])

    def decisions(self, layer: str, kind: DecisionKind, subject: str) -> list[Decision]:
        """Return a layer's decisions of this kind on this subject, whole and oldest first."""
        found = self.history(Decision, layer, Decision.kind == kind, Decision.subject == subject)
        return [self.whole(Decision, decision.id) for decision in reversed(found)]

    def progress(self, layer: str) -> Progress:
        """Return the layer's `Progress` row, which is inserted if the layer has none yet."""
        return self.session.get(Progress, layer) or self.add(Progress(layer=layer))

    def layers(self) -> set[str]:
        """Return every layer that the ledger has known."""
        return set(self.session.scalars(sa.select(Progress.layer)))

    def exports(self, without: Collection[str] = ()) -> dict[str, dict[str, Any]]:
        """Return `Progress.exports` by layer, for every known layer that is not in `without`."""
        others = self.layers().difference(without)
        rows = self.session.scalars(sa.select(Progress).where(Progress.layer.in_(others)))
        return {row.layer: row.exports for row in rows}

    def open_incidents(self, *conditions: Condition) -> list[Incident]:
        """Return the open incidents of all layers that meet the conditions, oldest first."""
        query = sa.select(Incident).where(Incident.closed_at.is_(None), *conditions)
        return list(self.session.scalars(query.order_by(Incident.id)))

    def find_open_incident(self, layer: str, kind: IncidentKind) -> Incident | None:
        """Return the layer's open incident of this kind, if it has one. This opens nothing."""
        found = self.open_incidents(Incident.layer == layer, Incident.kind == kind)
        return found[0] if found else None

    def report_incident(
        self, layer: str, kind: IncidentKind, cause: str, summary: str, who: str = GATE
    ) -> Incident:
        """Open an incident, or add to the layer's open incident of this kind, and return it.

        A failure or a failed check that only repeats the incident's summary adds nothing.
        """
        incident = self.find_open_incident(layer, kind)
        retried = kind in (IncidentKind.FAILURE, IncidentKind.CHECK)
        if incident and retried and incident.summary == summary:
            return incident
        if incident is None:
            incident = self.add(Incident(layer=layer, kind=kind, cause=cause, summary=summary))
            # In the same transaction, so that no crash can leave an incident that nobody hears of.
            self.add(Notice.of(incident))
        elif kind == IncidentKind.RECALL or (not retried and cause != incident.cause):
            # A further recall, or a rejection for another cause, is news again.
            self._update_notice(incident, told={})
        incident.cause, incident.summary = cause, summary
        self.note(incident, summary, who)
        return incident

    def note(self, incident: Incident, what: str, who: str = GATE, **detail: object) -> None:
        """Add an event to an incident's timeline. Further keyword arguments become its `detail`."""
        self.add(Event(incident_id=incident.id, who=who, what=what, detail=detail))

    def note_decision(self, layer: str, what: str, who: str, why: str) -> None:
        """Add a decision to the timelines of the layer's open rejection and recall, if any."""
        for kind in (IncidentKind.REJECTION, IncidentKind.RECALL):
            if incident := self.find_open_incident(layer, kind):
                self.note(incident, what[0].upper() + what[1:] + (f": {why}." if why else "."), who)

    def timeline(self, incident: Incident) -> list[Event]:
        """Return an incident's events, oldest first."""
        query = sa.select(Event).where(Event.incident_id == incident.id).order_by(Event.id)
        return list(self.session.scalars(query))

    def sweep_findings(self, incidents: Iterable[Incident]) -> dict[str, str]:
        """Return what the sweeps of the recalls among these incidents found, by frozen layer."""
        recalls = [incident for incident in incidents if incident.kind == IncidentKind.RECALL]
        events = [event for incident in recalls for event in self.timeline(incident)]
        return {k: v for event in events for k, v in event.detail.get("sweep", {}).items()}

    def close_incident(self, layer: str, kind: IncidentKind, why: str) -> None:
        """Close the layer's open incident of this kind, if it has one, and note why."""
        if incident := self.find_open_incident(layer, kind):
            self.note(incident, f"Closed: {why}.")
            incident.closed_at = now()
            self._update_notice(incident, ended_at=incident.closed_at, outcome=why)

    def _update_notice(self, incident: Incident, **values: object) -> None:
        of_incident = sa.update(Notice).where(Notice.incident_id == incident.id)
        self.session.execute(of_incident.values(**values))
