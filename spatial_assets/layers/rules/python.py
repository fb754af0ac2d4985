"""`python`: a function that is given the layer, and returns the offending rows."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import Field

from spatial_assets.checks.core.scan import MOST_REASONS, Batch
from spatial_assets.layers.functions.calls import FunctionError, as_failure, call
from spatial_assets.layers.functions.user_code import Code, load_function, source_files
from spatial_assets.layers.rules.base import Breach, RuleCheck, TimedRule
from spatial_assets.layers.rules.context import RuleContext
from spatial_assets.layers.settings.fields import FUNCTION, WorkingCrs
from spatial_assets.resources.formats.artifacts.dataframes import as_dataframe
from spatial_assets.resources.formats.core.features import GEOMETRY

_CRS, _REASON = b"crs", "reason"
_WANTED = "some of the rows that it was given, or a true or false for each"


class PythonRule(TimedRule):
    """A rule that the user's function finds no offending rows in the layer."""

    python: str = Field(pattern=FUNCTION)
    crs: WorkingCrs | None = None
    """The CRS in which the function is given the layer. By default it is as delivered."""

    kind = "python"

    @property
    def demand(self) -> str:
        """The clause "… finds no fault", with the function's name."""
        return f"{self.python} finds no fault"

    def code(self, root: Path) -> Code:
        """Return the contents of the function's file, and of the user's files that it imports."""
        return source_files(root, self.python)

    def check(self, name: str, context: RuleContext) -> "FunctionCheck":
        """Return a check that calls the function on the whole layer."""
        return FunctionCheck(name, self, context)


@dataclass
class FunctionCheck(RuleCheck[PythonRule]):
    """The check of a `python` rule. The rows wait on disk until the function is called."""

    _writer: pa.RecordBatchStreamWriter | None = None

    @cached_property
    def _file(self) -> Path:
        return self.context.new_folder() / "layer.arrows"

    def inspect(self, batch: Batch) -> None:
        """Write the batch's published columns and its geometry to disk."""
        shapes, crs = batch.delivered, ""
        if batch.crs:
            shapes, crs = self.context.geometry(batch, self.rule.crs)
        rows = pa.record_batch(
            {**batch.attributes, GEOMETRY: shapes.column()}, metadata={_CRS: crs}
        )
        if self._writer is None:
            self._writer = self.context.stack.enter_context(
                pa.ipc.new_stream(str(self._file), rows.schema)
            )
        self._writer.write_batch(rows)

    def breach(self, count: int) -> Breach:
        """Call the function in a process of its own, and return the rows that it faults."""
        assert self._writer
        self._writer.close()
        context, folder = self.context, self._file.parent
        timeout = self.rule.timeout or context.timeout
        result = call(
            __name__, context.root, self.rule.python, folder, timeout, [self._file], context.grids
        )
        with pa.memory_map(str(result)) as file:
            found = pa.ipc.open_stream(file).read_all()
            rows, first = np.zeros(count, bool), found[:MOST_REASONS].to_pydict()
            rows[np.asarray(found["row"])] = True
        reasons = (text or "the function flagged it" for text in first[_REASON])
        return Breach(rows, dict(zip(first["row"], reasons, strict=True)))


def main(root: Path, reference: str, inputs: list[Path], result: Path) -> None:
    """Call the function on the layer in `inputs[0]`, and write the offending rows to `result`.

    This runs in the worker that `call` starts.
    """
    with pa.memory_map(str(inputs[0])) as file:
        table = pa.ipc.open_stream(file).read_all()
        layer = as_dataframe(table, table.schema.metadata[_CRS].decode() or None)

    # The index labels start at the row count, so that a position, or an index that the function has
    # reset, is never mistaken for a label.
    labels, has_reason = len(layer) + np.arange(len(layer)), _REASON in layer
    layer.index = labels

    warnings.filterwarnings("error", "Geometry is in a geographic CRS.*'(?!centroid)")
    try:
        with as_failure(root):
            answer = load_function(root, reference)(layer)
    except FunctionError as error:
        if "in a geographic CRS" not in str(error):
            raise
        raise FunctionError(
            "measures in degrees. Give the rule a projected `crs` to work in."
        ) from None

    found = _offenders(answer, labels, reads_reason=not has_reason)
    with pa.ipc.new_stream(str(result), found.schema) as writer:
        writer.write_table(found)


def _offenders(answer: Any, labels: np.ndarray, *, reads_reason: bool) -> pa.Table:
    """Return the function's answer as a table of the offending rows' positions and reasons.

    `reads_reason` is false if the layer has a column `reason` of its own. An answer of the wrong
    kind raises a `FunctionError`.
    """
    import pandas

    if isinstance(answer, np.ndarray) and answer.dtype == bool and answer.shape == labels.shape:
        answer = pandas.Series(answer, labels)
    if not isinstance(answer, pandas.DataFrame | pandas.Series):
        raise FunctionError(f"gave {type(answer).__name__}, not {_WANTED}.")
    if not answer.index.isin(labels).all():
        raise FunctionError(
            f"gave rows with another index, not {_WANTED}. Keep the index as it is."
        )
    if isinstance(answer, pandas.Series) and pandas.api.types.is_bool_dtype(answer):
        answer = answer[answer.fillna(True)]
    elif isinstance(answer, pandas.Series) and answer.dtype.name != "geometry":
        raise FunctionError(f"gave values of type {answer.dtype}, not {_WANTED}.")

    answer = answer[~answer.index.duplicated()].sort_index()
    reasons = pa.nulls(len(answer), pa.string())
    if reads_reason and isinstance(answer, pandas.DataFrame) and _REASON in answer:
        reasons = pa.array(answer[_REASON].astype("string"), pa.string())
    rows = np.asarray(answer.index, np.int64) - len(labels)
    return pa.table({"row": rows, _REASON: reasons})
