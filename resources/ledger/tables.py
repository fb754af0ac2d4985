"""The ledger's tables. A change here needs a migration."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, ClassVar

import sqlalchemy as sa
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from spatial_assets.checks.core.criteria import Repair
from spatial_assets.geo.geometry.arrays import unpack_rows
from spatial_assets.resources.storage.digests import digest

# The `stored_format` of a new `Version`. It is not the format of the project as a whole.
VERSION_FORMAT = 2


def now() -> datetime:
    """Return the present time in UTC."""
    return datetime.now(UTC)


class Moment(sa.TypeDecorator[datetime]):
    """A column type for times, which are always in UTC. SQLite would return them without a zone."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        """Return a time in UTC, since SQLite would drop its zone and keep its digits."""
        return value.astimezone(UTC) if value and value.tzinfo else value

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        """Return a stored time in UTC, taking a time with no zone to be in UTC already."""
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


class Table(DeclarativeBase):
    """The base class of the ledger's tables, which maps Python types to column types."""

    type_annotation_map: ClassVar[dict[Any, Any]] = {
        datetime: Moment,
        int: sa.BigInteger().with_variant(sa.Integer, "sqlite"),
        float: sa.Double,
        str: sa.Text,
        dict[str, Any]: sa.JSON(none_as_null=True),
        list[str]: sa.JSON,
    }


class Arrival(Table):
    """A delivery that differed from the one before it."""

    __tablename__ = "arrivals"
    __table_args__ = (
        sa.Index("ix_arrivals_latest", "layer", "id"),
        sa.Index("ix_arrivals_kept", "layer", "pruned"),
    )
    id: Mapped[int] = mapped_column(primary_key=True)
    layer: Mapped[str]
    number: Mapped[int]
    source_hash: Mapped[str]
    file_name: Mapped[str]
    checksums: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)
    """The checksum of each file, if there are several. A single file's is `source_hash`."""
    arrived_at: Mapped[datetime] = mapped_column(default=now)
    seen_at: Mapped[datetime] = mapped_column(default=now)
    """When these same bytes were last delivered."""
    pruned: Mapped[bool] = mapped_column(default=False)

    @property
    def folder(self) -> str:
        """The key of the archive folder that holds the delivery's snapshot."""
        return f"snapshots/{self.layer}/{self.source_hash}"


class Outcome(StrEnum):
    """How a validation ended."""

    PASSED = "passed"
    REJECTED = "rejected"
    UNREADABLE = "unreadable"
    RECALLED = "recalled"
    """The delivery or build passed, but gives a version that has been recalled."""


IS_STOP = sa.text("counted AND outcome <> 'passed'")
"""Whether a validation stopped a delivery. A query must have these words to use their index."""


class ValidationRecord(Table):
    """One validation of an arrival, of a derived layer's build, or of a published version."""

    __tablename__ = "crs_validation_log"
    __table_args__ = (
        sa.Index("ix_crs_validation_log_latest", "layer", "audit", "id"),
        sa.Index("ix_crs_validation_log_kept", "layer", "quarantine"),
        sa.Index(
            "ix_crs_validation_log_stops",
            "arrival_id",
            sqlite_where=IS_STOP,
            postgresql_where=IS_STOP,
        ),
    )
    id: Mapped[int] = mapped_column(primary_key=True)
    layer: Mapped[str]
    source_group: Mapped[str]
    arrival_id: Mapped[int | None] = mapped_column(sa.ForeignKey("arrivals.id"), index=True)
    audit: Mapped[bool] = mapped_column(default=False)
    """Whether it is of a published version, in a checks-only run or before a rollback."""
    settings: Mapped[dict[str, Any] | None]
    """The settings that the layer was built and checked by, or None if they are not known."""
    inputs: Mapped[dict[str, Any] | None]
    """For a build, the version of each input layer."""
    rests_on: Mapped[dict[str, Any] | None] = mapped_column("witnesses")
    """The layers that its faults rest on, each with the `LedgerSnapshot.state_stamp` it had."""
    decision_id: Mapped[int] = mapped_column(default=0, server_default="0")
    """The layer's latest decision at the time."""
    baseline: Mapped[str | None]
    outcome: Mapped[str]
    version: Mapped[str | None]
    cause: Mapped[str | None]
    """The verdict, or else the name of the first check that failed."""
    message: Mapped[str]
    defect: Mapped[str | None]
    fact: Mapped[str | None]
    """With `defect`, this comes from the `DeliveryError` of a delivery that was unreadable."""
    verdict: Mapped[str | None]
    """What the CRS check concluded, or None if nothing could be read."""
    counted: Mapped[bool] = mapped_column(default=False)
    """Whether this is its arrival's first validation, which is the one that the metrics count."""
    declared_crs: Mapped[str | None]
    features: Mapped[int] = mapped_column(default=0)
    offending: Mapped[int] = mapped_column(default=0)
    out_of_domain: Mapped[int] = mapped_column(default=0)
    outside_expected: Mapped[int] = mapped_column(default=0)
    invalid: Mapped[int] = mapped_column(default=0)
    sustained: Mapped[bool] = mapped_column(default=False)
    expected_srid: Mapped[str | None]
    observed_srid: Mapped[str | None]
    """This and `expected_srid` are set only where a change of CRS was refused."""
    match_rate: Mapped[float | None]
    bounds_minx: Mapped[float | None]
    bounds_miny: Mapped[float | None]
    bounds_maxx: Mapped[float | None]
    bounds_maxy: Mapped[float | None]
    quarantine: Mapped[str | None]
    """The key of its quarantine folder in the archive, until that is pruned."""
    report: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)
    offending_rows: Mapped[bytes | None] = mapped_column(deferred=True)
    checked_at: Mapped[datetime] = mapped_column(default=now, index=True)

    @property
    def subject(self) -> str:
        """The arrival or build that was validated, as the subject of an accept names it."""
        return f"arrival {self.arrival_id}" if self.arrival_id else f"build {digest(self.inputs)}"


class Version(Table):
    """The ledger's entry for a delivery or build that passed the gate."""

    __tablename__ = "versions"
    __table_args__ = (
        sa.Index("ix_versions_latest", "layer", "passed_id"),
        sa.Index("ix_versions_kept", "layer", "pruned", "passed_id"),
    )
    layer: Mapped[str] = mapped_column(primary_key=True)
    version: Mapped[str] = mapped_column(primary_key=True)
    stored_format: Mapped[int] = mapped_column(server_default="1")
    """The format in which its id was made. Another format would give the same data another id."""
    passed_id: Mapped[int] = mapped_column(default=0, server_default="0")
    """The validation that it last passed, which orders a layer's versions."""
    artifact: Mapped[str]
    """The key of its GeoParquet or PMTiles file in the archive."""
    size: Mapped[int | None]
    checksums: Mapped[dict[str, Any] | None]
    """The checksum of each file in its folder. Stored format 1 kept none."""
    damaged: Mapped[bool] = mapped_column(default=False, server_default=sa.false())
    """Whether a reader found that its files are not as they were written."""
    change: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)
    """For a recalled version, a sample of what it changed, by which a repeat is recognised."""
    arrival_id: Mapped[int | None] = mapped_column(sa.ForeignKey("arrivals.id"))
    source_hash: Mapped[str | None]
    source_crs: Mapped[str | None]
    """The CRS that its coordinates were read in."""
    inputs: Mapped[dict[str, Any]] = mapped_column(default=dict)
    ancestors: Mapped[list[str]] = mapped_column(default=list)
    """Every `layer@version` that it descends from."""
    features: Mapped[int]
    report: Mapped[dict[str, Any]] = mapped_column(deferred=True)
    recipe: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """The settings and repairs that shaped it."""
    created_at: Mapped[datetime] = mapped_column(default=now)
    pruned: Mapped[bool] = mapped_column(default=False)

    @property
    def key(self) -> str:
        """The version's name across all layers, which is `layer@version`."""
        return f"{self.layer}@{self.version}"

    @property
    def folder(self) -> str:
        """The key of the version's folder in the archive."""
        return self.artifact.rpartition("/")[0]

    @property
    def file_name(self) -> str:
        """The artifact's file name, such as `data.parquet`."""
        return self.artifact.rpartition("/")[2]

    @property
    def checksum(self) -> str | None:
        """The artifact's SHA-256, or None if it was not recorded, as in stored format 1."""
        return (self.checksums or {}).get(self.file_name)

    @property
    def pins(self) -> dict[str, str] | None:
        """The project's pins when the version was made, or None if there was no lock file."""
        return self.recipe.get("grids")

    def has_reading_of(self, other: "Version") -> bool:
        """Whether both versions read one delivery in one way, whatever rows and columns stay."""

        def reading(version: Version) -> list[object]:
            recipe = {"encoding": "utf-8"} | version.recipe
            keys = ("layer", "encoding", "xy", "long_edges", "override", "matches", "repairs")
            return [version.source_hash, version.source_crs, *map(recipe.get, keys)]

        return self.source_hash is not None and reading(self) == reading(other)

    def is_twin_of(self, other: "Version") -> bool:
        """Whether the recall of either version stands for the other too.

        A correction may have mended the very fault, so a version with other corrections is no twin.
        """
        is_corrected_alike = self.recipe.get("corrections") == other.recipe.get("corrections")
        return self.version == other.version or (self.has_reading_of(other) and is_corrected_alike)

    def take_id(self, version: str) -> None:
        """Give a version that is not in the ledger yet another id, and the folder for that."""
        self.version, self.artifact = version, f"versions/{self.layer}/{version}/{self.file_name}"

    def waive(self, findings: list[str]) -> None:
        """Add these findings to the waivers in the version's report."""
        self.report = self.report | {"waived": sorted({*self.report["waived"], *findings})}


class Publication(Table):
    """A version became the published one. A layer's latest row is what it serves."""

    __tablename__ = "publications"
    __table_args__ = (sa.Index("ix_publications_latest", "layer", "id"),)
    id: Mapped[int] = mapped_column(primary_key=True)
    layer: Mapped[str]
    version: Mapped[str]
    rollback: Mapped[bool] = mapped_column(default=False)
    published_at: Mapped[datetime] = mapped_column(default=now, index=True)
    changes: Mapped[dict[str, Any] | None]
    """How many rows differ from the version served before, by kind, if they were counted."""
    change_map: Mapped[str | None]
    """The archive's key of the map of those rows, which lasts until the version is pruned."""


class DecisionKind(StrEnum):
    """What a decision does. To reinstate a version is to undo its recall."""

    ACCEPT = "accept"
    REPAIR = "repair"
    RECALL = "recall"
    REINSTATE = "reinstate"


class Decision(Table):
    """An accept, a repair, a recall or the undoing of a recall, with who decided it and why."""

    __tablename__ = "decisions"
    id: Mapped[int] = mapped_column(primary_key=True)
    layer: Mapped[str] = mapped_column(index=True)
    kind: Mapped[str] = mapped_column("ruling")
    subject: Mapped[str]
    """An arrival or build (accept), a content hash (repair), or a version."""
    detail: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """Its scope: the `findings` that an accept waives, or how a repair reads the rows."""
    rows: Mapped[bytes | None] = mapped_column(deferred=True)
    """The numbers of the rows to repair, packed by `pack_rows`, or None for all rows."""
    who: Mapped[str]
    why: Mapped[str] = mapped_column(default="")
    decided_at: Mapped[datetime] = mapped_column(default=now)

    def as_repair(self) -> Repair:
        """Return a repair decision as the `Repair` that the gate applies."""
        return Repair(**self.detail, rows=unpack_rows(self.rows) if self.rows else None)


class Progress(Table):
    """How far a layer's last step got, so that the next step can skip that work or finish it."""

    __tablename__ = "progress"
    layer: Mapped[str] = mapped_column(primary_key=True)
    fingerprint: Mapped[str | None]
    """The source's stamp when it was last fetched."""
    fetch_failed: Mapped[bool] = mapped_column(default=False, server_default=sa.false())
    decision_id: Mapped[int] = mapped_column(default=0, server_default="0")
    """The latest decision that has been carried out."""
    exports: Mapped[dict[str, Any]] = mapped_column("served", default=dict)
    """For each export's target, the `version` written there and the `stamp` that it then had.

    An entry also has the stamp of the export's settings under `form`, the checksum of its
    `content`, and for the catalog its `crs`, `checksum`, `renamed` and `notes`.
    """
    publishing: Mapped[list[str] | None]
    """The content checksums of files that may be in the store, but are not in `exports` yet."""
    receipt: Mapped[str | None]
    """The stamp of the layer's receipt in the store."""
    began_at: Mapped[datetime | None]
    """When the layer's latest step began."""
    staging: Mapped[list[str]] = mapped_column(default=list)
    """The archive folders being written or deleted, which a crash would orphan."""
    attempts: Mapped[int] = mapped_column(default=0)
    """How many steps have begun since a step last ended, well or badly. Over one means crashes."""
    needs_upgrade: Mapped[bool] = mapped_column(default=False, server_default=sa.false())
    """Whether its receipt and tables await the ledger's new id, after an upgrade or a move."""

    def holds(self, target: str, version: str, stamp: str | None) -> bool:
        """Whether the export at this target holds this version, going by its present stamp."""
        written = self.exports.get(target)
        if written is None or stamp is None or written["version"] != version:
            return False
        # Format 1 kept only the start of a file's stamp, which is its size.
        return written["stamp"] in (stamp, stamp.partition(",")[0])


class Home(Table):
    """A path that this ledger has been opened at, and the id that it signs with there."""

    __tablename__ = "homes"
    id: Mapped[int] = mapped_column(primary_key=True)
    file: Mapped[str | None]
    """The SQLite file's path, or None for Postgres."""
    owner: Mapped[str]
    inherited: Mapped[list[str]]
    """The ids that the ledger has had at other paths, and those of its predecessors by `move`."""
    copy_of: Mapped[str | None]
    """The path of the original, if this ledger is a copy."""
    archive: Mapped[str | None]
    """Where the archive lay when the ledger was last used."""
    upgraded_at: Mapped[datetime | None]
    """When the ledger first got an id, if it had published without an id before."""


class AlterationKind(StrEnum):
    """How a published file or table differed from what the ledger had left there.

    `pipeline/exporting/alterations.py` has a sentence that explains each kind.
    """

    MISSING = "missing"
    OTHER_VERSION = "other_version"
    CHANGED = "changed"
    OPEN = "open"
    UNVERIFIED = "unverified"
    EDITED_ROWS = "edited_rows"
    UNVERIFIED_ROWS = "unverified_rows"
    EMPTIED = "emptied"
    LEFT = "left"
    IN_QUARANTINE = "in_quarantine"


class Alteration(Table):
    """A published file or table was found not to be as this ledger had left it."""

    __tablename__ = "alterations"
    id: Mapped[int] = mapped_column(primary_key=True)
    layer: Mapped[str] = mapped_column(index=True)
    export: Mapped[str]
    """The file or table, as a message names it."""
    kind: Mapped[str]
    kept: Mapped[str | None]
    """The key of the copy that was kept of the file or table, for `kept_copies.place_of`."""
    found_at: Mapped[datetime] = mapped_column(default=now)


class IncidentKind(StrEnum):
    """What an incident is about. A layer has at most one open incident of each kind."""

    REJECTION = "rejection"
    RECALL = "recall"
    FAILURE = "failure"
    CHECK = "check"
    """A blocking check of the user's own has failed on the published version."""


class Event(Table):
    """One entry in an incident's timeline."""

    __tablename__ = "incident_events"
    id: Mapped[int] = mapped_column(primary_key=True)
    incident_id: Mapped[int] = mapped_column(sa.ForeignKey("incidents.id"), index=True)
    who: Mapped[str]
    what: Mapped[str]
    detail: Mapped[dict[str, Any]] = mapped_column(default=dict)
    at: Mapped[datetime] = mapped_column(default=now)


class Incident(Table):
    """A layer's rejection, recall, failure or failed user's check, from opening to closing."""

    __tablename__ = "incidents"
    id: Mapped[int] = mapped_column(primary_key=True)
    layer: Mapped[str] = mapped_column(index=True)
    kind: Mapped[str]
    cause: Mapped[str]
    summary: Mapped[str]
    opened_at: Mapped[datetime] = mapped_column(default=now)
    closed_at: Mapped[datetime | None] = mapped_column(index=True)


class Topic(StrEnum):
    """What a notice is about."""

    INCIDENT = "incident"
    FROZEN = "frozen"
    """The recall of another layer has frozen this one."""
    OVERDUE = "overdue"


class Notice(Table):
    """Something that people are to be told of when it begins, and again when it ends.

    The row is deleted once it has ended and every address has been told so.
    """

    __tablename__ = "notices"
    id: Mapped[int] = mapped_column(primary_key=True)
    layer: Mapped[str]
    topic: Mapped[str]
    incident_id: Mapped[int | None] = mapped_column(sa.ForeignKey("incidents.id"))
    finding: Mapped[str]
    """What was found when it began."""
    began_at: Mapped[datetime] = mapped_column(default=now)
    ended_at: Mapped[datetime | None]
    outcome: Mapped[str | None]
    """Why it ended, for an incident or a layer that was removed."""
    told: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """By an address's id, the `stage` that the address was last told of."""

    @classmethod
    def of(cls, incident: Incident) -> "Notice":
        """Return a new notice of an incident that is in the ledger."""
        return cls(
            layer=incident.layer,
            topic=Topic.INCIDENT,
            incident_id=incident.id,
            finding=incident.summary,
        )

    @property
    def stage(self) -> str:
        """Whether it has only "begun", or has "ended"."""
        return "ended" if self.ended_at else "begun"


class SendingFailure(Table):
    """The last message to an address did not get through, or not to all of its recipients."""

    __tablename__ = "sending_failures"
    address_id: Mapped[str] = mapped_column(primary_key=True)
    reason: Mapped[str]
    tries: Mapped[int] = mapped_column(default=0)
    """How many tries in a row have reached nobody. A process that lacks the address makes none."""
    has_reached_some: Mapped[bool] = mapped_column(default=False)
    first_at: Mapped[datetime] = mapped_column(default=now)
    last_at: Mapped[datetime] = mapped_column(default=now)
    """When the last of those tries was made."""
