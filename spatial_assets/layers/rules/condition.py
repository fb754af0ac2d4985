"""`sql`: a condition that must be true of every row."""

from dataclasses import dataclass, field
from typing import Annotated, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import AfterValidator, Field, model_validator

from spatial_assets.checks.core.caution import Caution
from spatial_assets.checks.core.scan import MOST_REASONS, BadValues, Batch
from spatial_assets.geo.geometry.extent import Extent
from spatial_assets.geo.proj.catalogue import WEB_MERCATOR
from spatial_assets.geo.proj.interpretation import Interpretation, label
from spatial_assets.layers.rules.base import Breach, RuleCheck, TimedRule, quoted_values
from spatial_assets.layers.rules.context import RuleContext
from spatial_assets.layers.settings.fields import WorkingCrs
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.formats.core.features import GEOMETRY
from spatial_assets.resources.sql.conditions import Condition, require_one_condition
from spatial_assets.resources.sql.units import (
    crs_advice,
    distortion,
    function_measuring_degrees,
    measures_in,
)
from spatial_assets.wording import counted

# Each call to the engine takes some milliseconds, however few its rows, so batches wait until
# there are this many rows or bytes.
ROWS_AT_ONCE, BYTES_AT_ONCE = 2**17, 2**24


class SqlRule(TimedRule):
    """A rule that a SQL condition is true of every row. A null counts as false."""

    sql: Annotated[str, Field(min_length=1), AfterValidator(require_one_condition)]
    crs: WorkingCrs | None = None
    """The CRS in which the condition sees the geometry. By default it is as delivered."""

    kind = "sql"

    @model_validator(mode="after")
    def _measures_no_degrees(self) -> Self:
        # With no `crs`, the layer's units are not known yet. A projected CRS stands in, so that
        # only a condition which itself transforms to degrees is refused here.
        if function := function_measuring_degrees(self.sql, self.crs or WEB_MERCATOR):
            raise ValueError(f"{function} would work in degrees. Measure in a projected CRS")
        return self

    @property
    def demand(self) -> str:
        """The condition itself, on one line."""
        return " ".join(self.sql.split())

    def check(self, name: str, context: RuleContext) -> "ConditionCheck":
        """Return a check that evaluates the condition on each row."""
        return ConditionCheck(name, self, context)


@dataclass
class ConditionCheck(RuleCheck[SqlRule]):
    """The check of a `sql` rule, which sends the rows to the SQL engine in large batches."""

    _condition: Condition | None = None
    _waiting: list[pa.RecordBatch] = field(default_factory=list)
    _excused: list[np.ndarray] = field(default_factory=list)
    _bad: BadValues = field(default_factory=BadValues)
    _done: int = 0
    _nulls: int = 0
    _has_checked_units: bool = False

    def inspect(self, batch: Batch) -> None:
        """Queue the columns that the condition uses, and evaluate it once enough rows wait.

        If the condition uses the geometry, a row that is invalid or has no place is excused.
        """
        if self._condition is None:
            schema = pa.schema((n, _as_meant(v[:0]).type) for n, v in batch.attributes.items())
            engine, text = self.context.engine, self.rule.sql
            timeout = self.rule.timeout or self.context.timeout
            self._condition = Condition(engine, "sql", text, schema, timeout, decimal_comma=False)

        used = sorted(self._condition.columns - {GEOMETRY})
        columns = {name: _as_meant(batch.attributes[name]) for name in used}
        excused = np.zeros(len(batch.delivered), bool)
        if GEOMETRY in self._condition.columns:
            shapes, crs = self.context.geometry(batch, self.rule.crs)
            self._require_metres(crs, batch)
            columns[GEOMETRY] = shapes.column()
            excused = (shapes.types == 0) & (batch.delivered.types > 0)

        self._waiting.append(pa.record_batch(columns or {"": pa.nulls(len(excused))}))
        self._excused.append(excused)
        rows, size = sum(map(len, self._waiting)), sum(each.nbytes for each in self._waiting)
        if rows >= ROWS_AT_ONCE or size >= BYTES_AT_ONCE:
            self._evaluate()

    def _require_metres(self, crs: str, batch: Batch) -> None:
        """Refuse a condition that measures in anything but true metres, unless it has a `crs`.

        Otherwise a publisher's change of units would change the rule's meaning. A `crs` that is
        distorted where the features lie gives a caution, or is refused as in a query.
        """
        published = batch.published
        if self._has_checked_units or not len(published.owner):
            return
        self._has_checked_units = True
        extent = Extent.around(published.run_bounds(published.points()))
        assert extent

        for function, measured_in in measures_in(self.rule.sql, crs):
            own = Interpretation(measured_in)
            distorted = (
                None if own.is_geographic else distortion(function.lower(), measured_in, extent)
            )
            is_chosen = self.rule.crs or measured_in != crs
            if not is_chosen and (own.is_geographic or own.unit_m != 1 or distorted):
                unit = "degrees" if own.is_geographic else "units that are not metres on the ground"
                raise ConfigError(
                    f"The layer is in {label(crs)}, where {function} works in {unit}. Give the "
                    f"rule a projected `crs` to work in, such as {crs_advice(extent)}."
                )
            if distorted and distorted.is_wrong:
                raise ConfigError(distorted.message)
            if distorted:
                self.warnings.append(Caution(f"Rule {self.name}: {distorted.message}"))

    def _evaluate(self) -> None:
        """Evaluate the condition on the rows that wait, and record those that fail it."""
        if not (self._waiting and self._condition):
            return
        rows = pa.concat_batches(self._waiting)
        holds = self._condition.evaluate(rows)
        failed = np.flatnonzero(
            ~np.asarray(holds.fill_null(False)) & ~np.concatenate(self._excused)
        )
        self._nulls += holds.take(failed).null_count

        names = sorted(self._condition.columns - {GEOMETRY})
        room = max(MOST_REASONS - len(self._bad.reasons), 0)
        values = quoted_values(names, (rows[name].take(failed[:room]) for name in names), room)
        self._bad.add(
            self._done + failed, values if names else ["its geometry fails the condition"] * room
        )
        self._done, self._waiting, self._excused = self._done + len(rows), [], []

    def breach(self, count: int) -> Breach:
        """Return the rows for which the condition is false or null."""
        self._evaluate()
        rows = np.zeros(count, bool)
        rows[self._bad.rows] = True
        remark = (
            f"For {counted(self._nulls, 'row')} it is null, which counts as broken. To allow that, "
            "add `or COLUMN is null`."
        )
        return Breach(rows, self._bad.reasons, remark=remark if self._nulls else "")


def _as_meant(values: pa.Array) -> pa.Array:
    """Return floats as a person means them: NaN as null, and a 32-bit 0.1 as the 64-bit 0.1.

    The engine takes NaN for the greatest number, and a 32-bit 0.1 for more than 0.1.
    """
    if not pa.types.is_floating(values.type):
        return values
    if values.type != pa.float64():
        values = values.cast(pa.float32()).cast(pa.string()).cast(pa.float64())
    return pc.if_else(pc.is_nan(values), None, values)
