"""`sql`: a condition that must be true of every row."""

from dataclasses import dataclass, field
from typing import Annotated, Self

import numpy as np
import pyarrow as pa
from pydantic import AfterValidator, Field, model_validator

from checks.core.scan import MOST_REASONS, BadValues, Batch
from checks.core.wording import counted
from checks.crs.interpretation import Interpretation, label
from resources.errors import ConfigError
from resources.formats.features import GEOMETRY
from resources.shaping.conditions import Condition, require_one_condition
from resources.shaping.units import measure_in_degrees
from spatial_assets.fields import ExportCrs
from spatial_assets.rules.base import Breach, Rule, RuleCheck, quoted_values
from spatial_assets.rules.context import RuleContext

# Each question to the engine takes some milliseconds, however few its rows.
ROWS_AT_ONCE, BYTES_AT_ONCE = 2**17, 2**24
_CURE = "Give the rule a projected `crs` to work in, as in {sql: …, crs: EPSG:25832}"


class SqlRule(Rule):
    sql: Annotated[str, Field(min_length=1), AfterValidator(require_one_condition)]
    crs: ExportCrs | None = None

    kind = "sql"

    @model_validator(mode="after")
    def _measures_no_degrees(self) -> Self:
        if self.crs and (function := measure_in_degrees(self.sql, self.crs)):
            raise ValueError(f"{function} would work in degrees. {_CURE}")
        return self

    @property
    def demand(self) -> str:
        return " ".join(self.sql.split())

    def check(self, name: str, context: RuleContext) -> "ConditionCheck":
        return ConditionCheck(name, self, context)


@dataclass
class ConditionCheck(RuleCheck[SqlRule]):
    _condition: Condition | None = None
    _waiting: list[pa.RecordBatch] = field(default_factory=list)
    _excused: list[np.ndarray] = field(default_factory=list)
    _bad: BadValues = field(default_factory=BadValues)
    _done: int = 0
    _nulls: int = 0

    def inspect(self, batch: Batch) -> None:
        if self._condition is None:
            schema = pa.schema((name, values.type) for name, values in batch.attributes.items())
            engine, text = self.context.engine, self.rule.sql
            self._condition = Condition(engine, "sql", text, schema, decimal_comma=False)
        used = sorted(self._condition.columns - {GEOMETRY})
        columns = {name: batch.attributes[name] for name in used}
        excused = np.zeros(len(batch.delivered), bool)
        if GEOMETRY in self._condition.columns:
            shapes, crs = self.context.geometry(batch, self.rule.crs)
            self._require_metres(crs)
            columns[GEOMETRY] = shapes.column()
            excused = (shapes.types == 0) & (batch.delivered.types > 0)
        self._waiting.append(pa.record_batch(columns or {"": pa.nulls(len(excused))}))
        self._excused.append(excused)
        rows, size = sum(map(len, self._waiting)), sum(each.nbytes for each in self._waiting)
        if rows >= ROWS_AT_ONCE or size >= BYTES_AT_ONCE:
            self._evaluate()

    def _require_metres(self, crs: str) -> None:
        """Unless the rule names its CRS, a publisher's change of units would change its meaning."""
        function, own = measure_in_degrees(self.rule.sql, "EPSG:4326"), Interpretation(crs)
        if function is None or self.rule.crs:
            return
        if own.is_geographic:
            fault = "degrees"
        elif (
            "Mercator" in own.method
            and "Transverse" not in own.method
            and "Oblique" not in own.method
        ):
            fault = "units that grow with latitude"
        elif own.unit_m != 1:
            fault = "units that are not metres"
        else:
            return
        raise ConfigError(
            f"The layer is in {label(crs)}, where {function} works in {fault}. {_CURE}."
        )

    def _evaluate(self) -> None:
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
            self._done + failed, values if names else ["it does not hold for its geometry"] * room
        )
        self._done, self._waiting, self._excused = self._done + len(rows), [], []

    def breach(self, count: int) -> Breach:
        self._evaluate()
        rows = np.zeros(count, bool)
        rows[self._bad.rows] = True
        remark = (
            f"For {counted(self._nulls, 'row')} it is null, which counts as broken. To allow that, "
            "add `or COLUMN is null`."
        )
        return Breach(
            rows,
            self._bad.reasons,
            "Some records are not as we need them",
            "Please correct those records and send the file again, or tell us that they are right.",
            remark if self._nulls else "",
        )
