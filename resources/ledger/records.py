"""The questions asked of the ledger and the entries made in it, within one transaction."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.orm import Session, undefer

from resources.ledger.books import Books
from resources.ledger.tables import (
    Arrival,
    Decision,
    DecisionKind,
    Event,
    Incident,
    IncidentKind,
    Judgement,
    Outcome,
    Progress,
    Publication,
    Table,
    Version,
    now,
)

GATE = "the gate"
Condition = sa.ColumnExpressionArgument[bool]
Row = TypeVar("Row", bound=Table)
Numbered = TypeVar("Numbered", Arrival, Judgement, Publication, Decision, Incident)


@dataclass(frozen=True)
class Records:
    session: Session

    def add(self, row: Row) -> Row:
        self.session.add(row)
        self.session.flush()
        return row

    def books(self, layers: Collection[str] | None = None) -> Books:
        def of_layers(table: Any) -> sa.ColumnElement[bool]:
            return sa.true() if layers is None else table.layer.in_(layers)

        def latest_ids(table: Any, *conditions: Condition) -> sa.Select[Any]:
            return (
                sa.select(sa.func.max(table.id))
                .where(of_layers(table), *conditions)
                .group_by(table.layer)
            )

        def latest(table: type[Numbered], *conditions: Condition) -> dict[str, Numbered]:
            query = sa.select(table).where(table.id.in_(latest_ids(table, *conditions)))
            return {row.layer: row for row in self.session.scalars(query)}

        same = (Version.layer == Publication.layer) & (Version.version == Publication.version)
        served = (
            sa.select(Version)
            .join(Publication, same)
            .where(Publication.id.in_(latest_ids(Publication)))
        )
        decided = latest_ids(Decision).add_columns(Decision.layer)
        return Books(
            served={version.layer: version for version in self.session.scalars(served)},
            published=latest(Publication),
            arrived=latest(Arrival),
            judged=latest(Judgement, ~Judgement.audit),
            decided={layer: number for number, layer in self.session.execute(decided)},
            progress={
                p.layer: p
                for p in self.session.scalars(sa.select(Progress).where(of_layers(Progress)))
            },
            recalled=self.recalled(),
            incidents=self.open_incidents(of_layers(Incident)),
        )

    def standing_recalls(self) -> list[Decision]:
        """Those of any layer that have not been undone, newest first."""
        rulings = Decision.ruling.in_([DecisionKind.RECALL, DecisionKind.REINSTATE])
        last = (
            sa.select(sa.func.max(Decision.id))
            .where(rulings)
            .group_by(Decision.layer, Decision.subject)
        )
        query = sa.select(Decision).where(
            Decision.id.in_(last), Decision.ruling == DecisionKind.RECALL
        )
        return list(self.session.scalars(query.order_by(Decision.id.desc())))

    def recalled(self) -> frozenset[str]:
        return frozenset(f"{recall.layer}@{recall.subject}" for recall in self.standing_recalls())

    def history(
        self,
        table: type[Numbered],
        layer: str,
        *conditions: Condition,
        most: int | None = None,
    ) -> list[Numbered]:
        """A layer's rows, newest first."""
        query = sa.select(table).where(table.layer == layer, *conditions).order_by(table.id.desc())
        return list(self.session.scalars(query.limit(most)))

    def arrival(self, arrival_id: int) -> Arrival:
        return self.session.get_one(Arrival, arrival_id)

    def judgement(self, judgement_id: int) -> Judgement:
        """With its report."""
        return self.session.get_one(
            Judgement, judgement_id, options=[undefer("*")], populate_existing=True
        )

    def version(self, layer: str, version: str) -> Version | None:
        """With its report."""
        return self.session.get(
            Version, (layer, version), options=[undefer("*")], populate_existing=True
        )

    def versions(self, layer: str) -> list[Version]:
        """The one that last passed the gate comes first."""
        passed = (Judgement.outcome == Outcome.PASSED) & ~Judgement.audit
        same = (Version.layer == Judgement.layer) & (Version.version == Judgement.version)
        last = sa.select(sa.func.max(Judgement.id)).where(same, passed).scalar_subquery()
        return list(
            self.session.scalars(
                sa.select(Version).where(Version.layer == layer).order_by(last.desc())
            )
        )

    def decisions(self, layer: str, ruling: DecisionKind, subject: str) -> list[Decision]:
        """Oldest first."""
        return self.history(
            Decision, layer, Decision.ruling == ruling, Decision.subject == subject
        )[::-1]

    def progress(self, layer: str) -> Progress:
        return self.session.get(Progress, layer) or self.add(Progress(layer=layer))

    def open_incidents(self, *conditions: Condition) -> list[Incident]:
        query = sa.select(Incident).where(Incident.closed_at.is_(None), *conditions)
        return list(self.session.scalars(query.order_by(Incident.id)))

    def open_incident(self, layer: str, kind: IncidentKind) -> Incident | None:
        found = self.open_incidents(Incident.layer == layer, Incident.kind == kind)
        return found[0] if found else None

    def report_incident(
        self, layer: str, kind: IncidentKind, cause: str, summary: str, who: str = GATE
    ) -> Incident:
        """Open an incident, or add to the one of this kind that is open."""
        incident = self.open_incident(layer, kind) or self.add(
            Incident(layer=layer, kind=kind, cause=cause, summary=summary)
        )
        incident.cause, incident.summary = cause, summary
        if (
            kind is not IncidentKind.FAILURE
            or not incident.events
            or incident.events[-1].what != summary
        ):
            self.note(incident, summary, who)
        return incident

    def note(self, incident: Incident, what: str, who: str = GATE, **detail: object) -> None:
        incident.events.append(Event(who=who, what=what, detail=detail))

    def close(self, layer: str, kind: IncidentKind, why: str) -> None:
        if incident := self.open_incident(layer, kind):
            self.note(incident, f"Closed: {why}.")
            incident.closed_at = now()
