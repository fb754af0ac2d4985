"""Validations keep their settings, accepts their findings, and versions their checksums.

Format 1 kept only digests of the settings. Where today's settings give the stored digest, they are
written in its place, so that an upgrade rebuilds nothing.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from alembic import context, op
from pydantic_core import to_json

if TYPE_CHECKING:
    from spatial_assets.resources.ledger.ledger import LayerFacts

revision = "0002"
down_revision = "0001"

COUNT = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
JSON = sa.JSON(none_as_null=True)
LOG = "crs_validation_log"

# Format 1 hashed the settings in this order.
JUDGED = (
    "extent", "invalid", "quarantine_up_to", "allow_empty", "max_loss", "layer", "crs", "encoding",
    "override", "max_match_drop", "join", "nearest", "measure", "python", "inputs", "tiles",
    "min_zoom", "max_zoom",
)  # fmt: skip
SHAPING = JUDGED[JUDGED.index("join") :]
FAR, PLACEHOLDER = "far from the CRS's area of use", "placeholder at 0, 0"
DEGREES = "degrees in a projected CRS"
CRS_CAUSES = (
    FAR, PLACEHOLDER, "declaration", "moved against the last good version",
    "moved by one common offset", "outside the expected extent",
)  # fmt: skip


def upgrade() -> None:
    _add_columns()
    tables = sa.MetaData()
    tables.reflect(op.get_bind(), only=[LOG, "versions", "decisions", "progress", "publications"])
    ledger = _Rows(tables.tables)
    ledger.scope_accepts()
    ledger.describe_versions()
    ledger.describe_progress()
    for name, facts in context.config.attributes.get("layers", {}).items():
        ledger.adopt_settings(name, facts)
    for table, column in ((LOG, "terms"), ("progress", "terms"), ("versions", "reading")):
        op.drop_column(table, column)


def _add_columns() -> None:
    def required(name: str, kind: Any, default: Any) -> sa.Column[Any]:
        return sa.Column(name, kind, nullable=False, server_default=default)

    added: dict[str, list[sa.Column[Any]]] = {
        "arrivals": [sa.Column("checksums", JSON)],
        LOG: [
            sa.Column("settings", JSON),
            sa.Column("inputs", JSON),
            sa.Column("witnesses", JSON),
            required("decision_id", COUNT, "0"),
        ],
        "versions": [
            required("stored_format", COUNT, "1"),
            required("passed_id", COUNT, "0"),
            sa.Column("size", COUNT),
            sa.Column("checksums", JSON),
            required("damaged", sa.Boolean, sa.false()),
            sa.Column("change", JSON),
        ],
        "progress": [
            required("fetch_failed", sa.Boolean, sa.false()),
            required("decision_id", COUNT, "0"),
            sa.Column("receipt", sa.Text),
            sa.Column("began_at", sa.DateTime(timezone=True)),
        ],
    }
    for table, columns in added.items():
        for column in columns:
            op.add_column(table, column)
    for table in ("arrivals", LOG, "publications"):
        op.drop_index(f"ix_{table}_layer", table)
    op.create_index("ix_arrivals_latest", "arrivals", ["layer", "id"])
    op.create_index("ix_arrivals_kept", "arrivals", ["layer", "pruned"])
    op.create_index(f"ix_{LOG}_latest", LOG, ["layer", "audit", "id"])
    op.create_index(f"ix_{LOG}_kept", LOG, ["layer", "quarantine"])
    op.create_index(f"ix_{LOG}_arrival_id", LOG, ["arrival_id"])
    op.create_index("ix_publications_latest", "publications", ["layer", "id"])
    op.create_index("ix_versions_latest", "versions", ["layer", "passed_id"])
    op.create_index("ix_versions_kept", "versions", ["layer", "pruned", "passed_id"])


def _digest(data: object) -> str:
    return hashlib.sha256(
        json.dumps(data, sort_keys=True, separators=(",", ":")).encode()
    ).hexdigest()


def _old_digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()


def _old_json(settings: Mapping[str, Any], keys: tuple[str, ...]) -> str:
    return to_json({key: settings[key] for key in keys if key in settings}).decode()


def _old_subject(record: Any) -> str:
    if record.arrival_id:
        return f"arrival {record.arrival_id}"
    return f"build {record.terms.split()[0]}"


def _failures(report: Mapping[str, Any] | None) -> list[str]:
    """As waivers. The rows were not kept, so each covers a whole cause or check."""
    waivers = []
    for result in (report or {}).get("checks", ()):
        if result["passed"]:
            continue
        if result["check"] != "crs_domain":
            waivers.append(result["check"])
            continue
        first = (report or {}).get("cause")
        shown = [c for c in CRS_CAUSES if c == first or f": {c}." in result["message"]]
        waivers += [f"crs_domain/{cause}" for cause in shown]
    return waivers


def _set_only(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Without those that are left at their defaults."""
    given = {
        key: value
        for key, value in settings.items()
        if value and (key, value) != ("invalid", "block")
    }
    return {k: _set_only(v) if isinstance(v, dict) else v for k, v in given.items()}


class _Rows:
    def __init__(self, tables: Mapping[str, sa.Table]) -> None:
        self.connection = op.get_bind()
        self.log, self.versions = tables[LOG], tables["versions"]
        self.decisions, self.progress = tables["decisions"], tables["progress"]
        self.publications = tables["publications"]

    def select(self, table: sa.Table, *conditions: Any, most: int | None = None) -> list[Any]:
        """Newest first."""
        order = [column.desc() for column in table.primary_key]
        query = table.select().where(*conditions).order_by(*order).limit(most)
        return list(self.connection.execute(query))

    def update(self, table: sa.Table, row: Any, **values: Any) -> None:
        same = [column == row._mapping[column] for column in table.primary_key]
        self.connection.execute(table.update().where(*same).values(**values))

    def decided(self, layer: str, ruling: str, subject: str) -> list[Any]:
        column = self.decisions.c
        which = column.layer == layer, column.ruling == ruling, column.subject == subject
        return self.select(self.decisions, *which)

    def scope_accepts(self) -> None:
        """An accept waives what the rejection before it showed."""
        log = self.log.c
        for accept in self.select(self.decisions, self.decisions.c.ruling == "accept"):
            before = log.layer == accept.layer, log.checked_at <= accept.decided_at
            shown = self.select(self.log, *before, log.outcome == "rejected", most=1)
            findings = _failures(shown[0].report) if shown else []
            self.update(self.decisions, accept, detail={"findings": findings})

    def describe_versions(self) -> None:
        log = self.log.c
        passed = sa.select(log.layer, log.version, log.id, log.arrival_id, log.terms)
        passed = passed.where(log.outcome == "passed", ~log.audit).order_by(log.id)
        last = {(row.layer, row.version): row for row in self.connection.execute(passed)}
        accepts = self.select(self.decisions, self.decisions.c.ruling == "accept")
        accepted = {(accept.layer, accept.subject) for accept in accepts}
        for (layer, name), record in last.items():
            same = self.versions.c.layer == layer, self.versions.c.version == name
            for version in self.select(self.versions, *same):
                # It passed the gate, so whatever of these it holds had been vouched for.
                causes = [DEGREES, FAR, PLACEHOLDER]
                if (layer, _old_subject(record)) in accepted:
                    causes = [DEGREES, *CRS_CAUSES]
                report = version.report | {"waived": [f"crs_domain/{cause}" for cause in causes]}
                self.update(
                    self.versions,
                    version,
                    passed_id=record.id,
                    report=report,
                    recipe=_set_only(version.recipe),
                )

    def describe_progress(self) -> None:
        for progress in self.select(self.progress):
            exports = {}
            for target, held in progress.served.items():
                version, _, size = held.partition(", ")  # a table has no size, only its version
                exports[target] = {"version": version, "stamp": size or version}
            decisions = self.select(self.decisions, self.decisions.c.layer == progress.layer)
            self.update(
                self.progress,
                progress,
                served=exports,
                fetch_failed=progress.fingerprint == "missing",
                decision_id=decisions[0].id if decisions else 0,
            )

    def adopt_settings(self, layer: str, facts: "LayerFacts") -> None:
        log = self.log.c
        found = self.select(self.log, log.layer == layer, ~log.audit, most=1)
        if not found:
            return
        record, subject = found[0], _old_subject(found[0])
        code = _old_digest(list(facts.code)) if "python" in facts.settings else None
        rules = _old_digest(_old_json(facts.settings, JUDGED), code)
        accepts, inputs = self.decided(layer, "accept", subject), {}
        if record.arrival_id:
            repairs = [repair.id for repair in reversed(self._repairs(record))]
            accepted = bool(accepts) and accepts[0].id > max(repairs, default=0)
            terms = _old_digest(rules, repairs, accepted)
        else:
            inputs = {name: self._served(name) for name in facts.inputs}
            keys = [f"{name}@{inputs[name]}" for name in facts.inputs]
            reading = _old_digest(_old_json(facts.settings, SHAPING), code, keys)
            terms = f"{reading} {_old_digest(rules, bool(accepts))}"
            if subject == f"build {reading}":
                subject = f"build {_digest(inputs)}"
        shaping = ("layer", "crs", "encoding", "override", "code", *SHAPING)
        scope = {"shaping": {key: facts.settings[key] for key in shaping if key in facts.settings}}
        for accept in accepts:
            self.update(self.decisions, accept, subject=subject, detail=accept.detail | scope)
        report = record.report
        for result in (r for r in (report or {}).get("checks", ()) if not r["passed"]):
            result["findings"] = [w for w in _failures(report) if w.startswith(result["check"])]
        if record.outcome == "rejected":
            self.update(self.log, record, report=report)
        if terms != record.terms:
            return
        # A recall that came later may have changed the baseline of a rejection.
        column = self.decisions.c
        seen = self.select(
            self.decisions, column.layer == layer, column.decided_at <= record.checked_at
        )
        decision_id = max((decision.id for decision in (*seen, *accepts)), default=0)
        self.update(
            self.log, record, settings=facts.settings, inputs=inputs, decision_id=decision_id
        )

    def _repairs(self, record: Any) -> list[Any]:
        query = sa.text("SELECT source_hash FROM arrivals WHERE id = :id")
        source_hash = self.connection.scalar(query, {"id": record.arrival_id})
        return self.decided(record.layer, "repair", source_hash)

    def _served(self, layer: str) -> str | None:
        latest = self.select(self.publications, self.publications.c.layer == layer, most=1)
        return latest[0].version if latest else None
