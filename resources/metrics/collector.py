"""Turn one consistent view of the ledger into metrics."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

import sqlalchemy as sa
from prometheus_client.core import CounterMetricFamily, Metric

from spatial_assets.checks.core.report import CONTENT, Report
from spatial_assets.resources.ledger.queries import newest_id
from spatial_assets.resources.ledger.records import Condition, Records
from spatial_assets.resources.ledger.snapshot import LedgerSnapshot
from spatial_assets.resources.ledger.tables import (
    IncidentKind,
    Outcome,
    Progress,
    ValidationRecord,
    now,
)
from spatial_assets.resources.metrics.drills import DRILL, drill_in_progress
from spatial_assets.resources.metrics.failures import clean_spell_before, recent_validations
from spatial_assets.resources.metrics.gauges import Gauge
from spatial_assets.resources.metrics.totals import Totals

EDGES = ("minx", "miny", "maxx", "maxy")
# Any other CRS name is one that the publisher made up, and would give a label unlimited values.
_AUTHORITY_CODE = re.compile(r"[A-Z][A-Z0-9_]{1,15}:\w{1,24}", re.ASCII)

Reading = tuple[Gauge, float, *tuple[str, ...]]
"""A gauge, its value, and its labels after `layer` and `source_group`."""


@dataclass(frozen=True, kw_only=True)
class Expectations:
    """The settings of a source layer that the alerts compare its deliveries with."""

    failures_per_hour: float
    clean_for: timedelta
    expected_every: timedelta | None


@dataclass(frozen=True, kw_only=True)
class Watched:
    """What the ledger alone cannot say about a layer."""

    source_group: str
    answerable: str
    """The source group to page: its own, unless another layer's recall has frozen this layer."""
    frozen: bool
    contaminated: bool
    blast_radius: int
    """How many layers are frozen because a version of this layer was recalled."""
    source: Expectations | None
    """What is expected of its deliveries, or None for a derived layer."""


class Scrape:
    """One reading of all the metrics. It is valid only within the transaction of `records`."""

    def __init__(
        self,
        records: Records,
        ledger: LedgerSnapshot,
        layers: Mapping[str, Watched],
        totals: Totals,
    ) -> None:
        self.records, self.ledger, self.layers, self.totals = records, ledger, layers, totals
        self.at = now()
        self.recent = recent_validations(records, [n for n in layers if layers[n].source], self.at)

    def families(self) -> list[Metric]:
        """Return the counters and gauges of every layer, and of any drill in progress."""
        gauges = {gauge: gauge.family() for gauge in Gauge}

        def enter(name: str, group: str, readings: Iterator[Reading]) -> None:
            for gauge, value, *more in readings:
                gauges[gauge].add_metric([name, group, *more][: len(gauge.labels)], value)

        for name, layer in self.layers.items():
            enter(name, layer.answerable, self._readings(name, layer))
        if refusal := drill_in_progress(self.records, self.at):
            enter(DRILL, DRILL, _drift(refusal))
            enter(DRILL, DRILL, _evidence(refusal))
        return [*self._counters(), *gauges.values()]

    def _counters(self) -> Iterator[Metric]:
        groups = {name: layer.source_group for name, layer in self.layers.items()}
        verdicts = CounterMetricFamily(
            "crs_validation_total",
            "Features delivered, once per arrival: offenders by verdict, and the rest as ok.",
            labels=("layer", "source_group", "verdict"),
        )
        drifts = CounterMetricFamily(
            "gis_spatial_crs_drift_total",
            "Arrivals that were refused for a change of CRS.",
            labels=("layer", "source", "expected_srid", "observed_srid"),
        )

        totals = self.totals
        for family, count in ((verdicts, totals.features_by_verdict), (drifts, totals.drifts)):
            for labels, total in count(groups).items():
                family.add_metric(labels, total)
            yield family

    def _readings(self, name: str, layer: Watched) -> Iterator[Reading]:
        yield from self._state(name, layer)
        yield from self._quality(name)
        yield from _evidence(self._in_question(name, layer))
        if layer.source:
            yield from self._deliveries(name, layer.source)
            yield from self._content(name)

    def _state(self, name: str, layer: Watched) -> Iterator[Reading]:
        yield Gauge.FROZEN, layer.frozen
        yield Gauge.CONTAMINATED, layer.contaminated
        yield Gauge.BLAST_RADIUS, layer.blast_radius
        for incident in self.ledger.incidents:
            if incident.layer == name:
                yield Gauge.INCIDENTS, 1, incident.kind, incident.cause
        progress = self.ledger.progress.get(name)
        yield Gauge.ATTEMPTS, progress.attempts if progress else 0
        if published := self.ledger.published.get(name):
            yield Gauge.VERSION_AGE, (self.at - published.published_at).total_seconds()

    def _quality(self, name: str) -> Iterator[Reading]:
        latest, audit = self._readable.get(name), self._audits.get(name)
        yield Gauge.OUT_OF_DOMAIN, _out_of_domain(latest)
        yield Gauge.SUSTAINED, bool(latest and latest.sustained)
        yield Gauge.INVALID, latest.invalid if latest else 0
        if latest and latest.match_rate is not None:
            yield Gauge.MATCH_RATE, latest.match_rate
        # An audit that passes may still count rows, which were set aside and never published.
        failed = audit if audit and audit.outcome == Outcome.REJECTED else None
        yield Gauge.PUBLISHED_OUT_OF_DOMAIN, _out_of_domain(failed)

    def _deliveries(self, name: str, expected: Expectations) -> Iterator[Reading]:
        recent = self.recent[name]
        if refusal := recent.drift:
            yield from _drift(refusal)
        yield Gauge.OFFENDING, recent.offending(self.at)
        yield Gauge.OFFENDING_LIMIT, expected.failures_per_hour

        spell = timedelta(0)
        if recent.failures:
            spell = clean_spell_before(self.records, recent.failures[0])
        yield Gauge.CLEAN_SPELL, spell.total_seconds()
        yield Gauge.CLEAN_FOR, expected.clean_for.total_seconds()

        if arrival := self.ledger.arrived.get(name):
            yield Gauge.DELIVERY_AGE, (self.at - arrival.seen_at).total_seconds()
        if expected.expected_every:
            yield Gauge.EXPECTED_EVERY, expected.expected_every.total_seconds()

    def _content(self, name: str) -> Iterator[Reading]:
        """Yield the number of each kind of mistake that an open rejection found in the content."""
        latest = self._readable.get(name)
        if not (latest and self.ledger.incident(name, IncidentKind.REJECTION)):
            return
        stored = self.records.whole(ValidationRecord, latest.id).report
        findings = (
            each.split("/") for each in (Report.from_dict(stored).findings if stored else ())
        )
        kinds = Counter(parts[1] for parts in findings if parts[0] == CONTENT)
        for kind, count in kinds.items():
            yield Gauge.CONTENT, count, kind

    def _in_question(self, name: str, layer: Watched) -> ValidationRecord | None:
        """Return the validation that an alert about this layer should quote."""
        recent, recalled = self.recent[name], []
        if layer.blast_radius:
            keys = ValidationRecord.layer + "@" + ValidationRecord.version
            recalled = self.records.history(
                ValidationRecord, name, keys.in_(self.ledger.recalled), most=1
            )
        suspects = (recent.drift, *recalled, *recent.failures[-1:], self._readable.get(name))
        return next(filter(None, suspects), None)

    @cached_property
    def _readable(self) -> dict[str, ValidationRecord]:
        """Each layer's latest validation of a delivery or build that could be read."""
        return self._latest(
            ValidationRecord.audit == sa.false(), ValidationRecord.verdict.is_not(None)
        )

    @cached_property
    def _audits(self) -> dict[str, ValidationRecord]:
        """Each layer's latest audit of the version that it serves."""
        served = [version.key for version in self.ledger.served.values()]
        return self._latest(
            ValidationRecord.audit == sa.true(),
            (ValidationRecord.layer + "@" + ValidationRecord.version).in_(served),
        )

    def _latest(self, *conditions: Condition) -> dict[str, ValidationRecord]:
        ids = sa.select(newest_id(ValidationRecord, *conditions)).select_from(Progress)
        rows = self.records.session.scalars(
            sa.select(ValidationRecord).where(ValidationRecord.id.in_(ids))
        )
        return {row.layer: row for row in rows}


def _out_of_domain(row: ValidationRecord | None) -> float:
    return row.out_of_domain / row.features if row and row.features else 0


def _drift(refusal: ValidationRecord) -> Iterator[Reading]:
    yield Gauge.DRIFT, 1, str(refusal.expected_srid), str(refusal.observed_srid)


def _evidence(row: ValidationRecord | None) -> Iterator[Reading]:
    """Yield the declared CRS and the coordinate bounds that a paging alert quotes.

    Every layer gets these, even if they are unknown, because the alerts join on them and would
    otherwise be lost.
    """
    declared = row.declared_crs if row else None
    if declared and not _AUTHORITY_CODE.fullmatch(declared):
        declared = "custom"
    yield Gauge.DECLARED, 1, declared or "none"
    for edge in EDGES:
        bound = getattr(row, f"bounds_{edge}", None)
        yield Gauge.BOUNDS, math.nan if bound is None else bound, edge
