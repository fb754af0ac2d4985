"""The ledger's tables. A change here needs a migration."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, ClassVar

import sqlalchemy as sa
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship


def now() -> datetime:
    return datetime.now(UTC)


class Moment(sa.TypeDecorator[datetime]):
    """Always UTC. SQLite would hand it back without its zone."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


class Table(DeclarativeBase):
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        datetime: Moment,
        int: sa.BigInteger().with_variant(sa.Integer, "sqlite"),
        float: sa.Double,
        str: sa.Text,
        dict[str, Any]: sa.JSON,
        list[str]: sa.JSON,
    }


class Arrival(Table):
    """A delivery that differed from the one before it."""

    __tablename__ = "arrivals"
    id: Mapped[int] = mapped_column(primary_key=True)
    layer: Mapped[str] = mapped_column(index=True)
    number: Mapped[int]
    source_hash: Mapped[str]
    file_name: Mapped[str]
    arrived_at: Mapped[datetime] = mapped_column(default=now)
    seen_at: Mapped[datetime] = mapped_column(default=now)
    """When these same bytes were last delivered."""
    pruned: Mapped[bool] = mapped_column(default=False)

    @property
    def folder(self) -> str:
        return f"snapshots/{self.layer}/{self.source_hash}"


class Outcome(StrEnum):
    PASSED = "passed"
    REJECTED = "rejected"
    UNREADABLE = "unreadable"
    RECALLED = "recalled"
    """It passed, but gives a version that has been recalled."""


class Judgement(Table):
    """One verdict on an arrival, on a derived layer's build, or on a published version."""

    __tablename__ = "crs_validation_log"
    id: Mapped[int] = mapped_column(primary_key=True)
    layer: Mapped[str] = mapped_column(index=True)
    source_group: Mapped[str]
    arrival_id: Mapped[int | None] = mapped_column(sa.ForeignKey("arrivals.id"))
    audit: Mapped[bool] = mapped_column(default=False)
    """Of a published version, in a checks-only run or before a rollback."""
    terms: Mapped[str]
    """A digest of the settings, decisions and inputs under which it was judged."""
    baseline: Mapped[str | None]
    outcome: Mapped[str]
    version: Mapped[str | None]
    cause: Mapped[str | None]
    """The verdict, or else the name of the first check that failed."""
    message: Mapped[str]
    verdict: Mapped[str | None]
    """None if nothing could be read."""
    counted: Mapped[bool] = mapped_column(default=False)
    """Whether this is its arrival's first verdict, the one that the metrics count."""
    declared_crs: Mapped[str | None]
    features: Mapped[int] = mapped_column(default=0)
    offending: Mapped[int] = mapped_column(default=0)
    out_of_domain: Mapped[int] = mapped_column(default=0)
    outside_expected: Mapped[int] = mapped_column(default=0)
    invalid: Mapped[int] = mapped_column(default=0)
    sustained: Mapped[bool] = mapped_column(default=False)
    expected_srid: Mapped[str | None]
    observed_srid: Mapped[str | None]
    """These two are set where a change of CRS was refused."""
    match_rate: Mapped[float | None]
    bounds_minx: Mapped[float | None]
    bounds_miny: Mapped[float | None]
    bounds_maxx: Mapped[float | None]
    bounds_maxy: Mapped[float | None]
    quarantine: Mapped[str | None]
    """Its folder in the archive, until that is pruned."""
    report: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)
    offending_rows: Mapped[bytes | None] = mapped_column(deferred=True)
    checked_at: Mapped[datetime] = mapped_column(default=now, index=True)


class Version(Table):
    """The catalog entry of something that passed the gate."""

    __tablename__ = "versions"
    layer: Mapped[str] = mapped_column(primary_key=True)
    version: Mapped[str] = mapped_column(primary_key=True)
    reading: Mapped[str]
    """Equal for versions that put the same bytes in the same place. A recall covers them all."""
    artifact: Mapped[str]
    arrival_id: Mapped[int | None] = mapped_column(sa.ForeignKey("arrivals.id"))
    source_hash: Mapped[str | None]
    source_crs: Mapped[str | None]
    inputs: Mapped[dict[str, Any]] = mapped_column(default=dict)
    ancestors: Mapped[list[str]] = mapped_column(default=list)
    """Every `layer@version` that it descends from."""
    features: Mapped[int]
    report: Mapped[dict[str, Any]] = mapped_column(deferred=True)
    recipe: Mapped[dict[str, Any]] = mapped_column(deferred=True, default=dict)
    """The settings and repairs that shaped it."""
    created_at: Mapped[datetime] = mapped_column(default=now)
    pruned: Mapped[bool] = mapped_column(default=False)

    @property
    def key(self) -> str:
        return f"{self.layer}@{self.version}"

    @property
    def folder(self) -> str:
        return self.artifact.rpartition("/")[0]


class Publication(Table):
    """A version became the published one. A layer's latest row is what it serves."""

    __tablename__ = "publications"
    id: Mapped[int] = mapped_column(primary_key=True)
    layer: Mapped[str] = mapped_column(index=True)
    version: Mapped[str]
    rollback: Mapped[bool] = mapped_column(default=False)
    published_at: Mapped[datetime] = mapped_column(default=now)


class DecisionKind(StrEnum):
    ACCEPT = "accept"
    REPAIR = "repair"
    RECALL = "recall"
    REINSTATE = "reinstate"


class Decision(Table):
    __tablename__ = "decisions"
    id: Mapped[int] = mapped_column(primary_key=True)
    layer: Mapped[str] = mapped_column(index=True)
    ruling: Mapped[str]
    subject: Mapped[str]
    """An arrival or build (accept), a content hash (repair), or a version."""
    detail: Mapped[dict[str, Any]] = mapped_column(default=dict)
    rows: Mapped[bytes | None]
    """The rows to repair; None for all."""
    who: Mapped[str]
    why: Mapped[str] = mapped_column(default="")
    decided_at: Mapped[datetime] = mapped_column(default=now)


class Progress(Table):
    """How far the last refresh got, so that the next can skip it or finish it."""

    __tablename__ = "progress"
    layer: Mapped[str] = mapped_column(primary_key=True)
    fingerprint: Mapped[str | None]
    terms: Mapped[str | None]
    """Those of the last refresh, if it ran to its end."""
    served: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """The version that each published file or table is known to hold."""
    staging: Mapped[list[str]] = mapped_column(default=list)
    """Archive folders being written, which a crash would orphan."""
    attempts: Mapped[int] = mapped_column(default=0)
    """Refreshes begun since one last ended, well or badly. More than one means crashes."""


class IncidentKind(StrEnum):
    REJECTION = "rejection"
    RECALL = "recall"
    FAILURE = "failure"


class Event(Table):
    __tablename__ = "incident_events"
    id: Mapped[int] = mapped_column(primary_key=True)
    incident_id: Mapped[int] = mapped_column(sa.ForeignKey("incidents.id"), index=True)
    who: Mapped[str]
    what: Mapped[str]
    detail: Mapped[dict[str, Any]] = mapped_column(default=dict)
    at: Mapped[datetime] = mapped_column(default=now)


class Incident(Table):
    __tablename__ = "incidents"
    id: Mapped[int] = mapped_column(primary_key=True)
    layer: Mapped[str] = mapped_column(index=True)
    kind: Mapped[str]
    cause: Mapped[str]
    summary: Mapped[str]
    opened_at: Mapped[datetime] = mapped_column(default=now)
    closed_at: Mapped[datetime | None] = mapped_column(index=True)
    events: Mapped[list[Event]] = relationship(order_by=Event.id, lazy="selectin")
