"""`sql`: one SELECT over other layers, in the CRS that it is told to work in."""

import re
import tempfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from spatial_assets.checks.core.caution import Caution
from spatial_assets.checks.core.criteria import Criteria
from spatial_assets.gate.request import Opener
from spatial_assets.gate.validation import Validation
from spatial_assets.geo.geometry.extent import Extent
from spatial_assets.geo.proj.interpretation import WGS84, horizontal, label
from spatial_assets.layers.base import FeatureLayer, LayerInputs
from spatial_assets.layers.functions.user_code import Code
from spatial_assets.layers.settings.fields import Growth, LongEdges, Names, WorkingCrs
from spatial_assets.resources import limits
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.sql.engine import QueryError
from spatial_assets.resources.sql.query import DegreesError, QueryResult, run_query
from spatial_assets.resources.sql.statement import Statement
from spatial_assets.resources.sql.units import (
    Distortion,
    distortion,
    function_measuring_degrees,
    refusal,
)
from spatial_assets.wording import listed


class SqlLayer(FeatureLayer):
    """A layer that is the result of a query over its `inputs`, which it reads in `crs`.

    `sql` is the query itself, or the path of a file that holds it.
    """

    sql: str = Field(min_length=1)
    inputs: Names
    crs: WorkingCrs = WGS84
    long_edges: LongEdges = None
    max_growth: Growth = limits.GROWTH

    kind = "sql"
    reprojects = takes_tables = True
    # `sql` is not listed. The query counts through `code`, which leaves out where and how it was
    # written down.
    shaping_keys: ClassVar[set[str]] = {"inputs", "crs", "long_edges"}

    def _spatial_request(self, apart_from: Collection[str] = ()) -> str | None:
        # The query reads its inputs in `crs`, whatever it gives.
        return super()._spatial_request([*apart_from, "crs"])

    @classmethod
    def takes(cls, key: str, settings: Mapping[str, Any]) -> bool:
        """Whether the layer can have a key. Even a query that gives a table works in `crs`."""
        return key == "crs" or super().takes(key, settings)

    @model_validator(mode="after")
    def _query_is_sound(self) -> Self:
        if not self._is_file:
            try:
                self._require_sound(self.sql)
            except DegreesError as error:
                raise ValueError(f"sql: {refusal(str(error), self.crs)}") from None
            except QueryError as error:
                raise ValueError(f"sql: {error}") from None
        return self

    def _require_sound(self, query: str) -> None:
        Statement(query).require_sound(self.inputs, self.crs)
        if function := function_measuring_degrees(query, self.crs):
            raise DegreesError(function)

    @property
    def _is_file(self) -> bool:
        """Whether `sql` is a path: it is one word, or it ends in `.sql` and starts no query."""
        return bool(re.fullmatch(r"(?i)(?!select\s|with\s).*\.sql|\S+", self.sql))

    def _query(self, root: Path) -> str:
        """Return the text of the query, from its file if it has one."""
        if not self._is_file:
            return self.sql
        try:
            query = (root / self.sql.replace("\\", "/")).read_text("utf-8-sig")
        except OSError as error:
            raise ConfigError(
                f"sql: {self.sql} cannot be read in {root}: {error.strerror}."
            ) from None
        except UnicodeError:
            query = None
        if query is None or "\0" in query:  # UTF-16 with no BOM decodes, but has NULs in it
            raise ConfigError(f"sql: {self.sql} is not UTF-8. Save it in that encoding.")
        return query

    @property
    def parents(self) -> tuple[str, ...]:
        """The layers in `inputs`, which the query reads as tables."""
        return self.inputs

    @property
    def summary(self) -> str:
        """A sentence that names the inputs, and the query's file if it has one."""
        return f"What {self.sql if self._is_file else 'a query'} makes of {listed(self.inputs)}."

    @property
    def runs_user_code(self) -> bool:
        """True, since the user's query makes the features."""
        return True

    def criteria(self) -> Criteria:
        """Return the criteria, with `long_edges`, and with the geometry kept in its own CRS."""
        # No snapshot holds what a query gave, so the version must keep that geometry.
        return replace(super().criteria(), long_edges=self.long_edges, keep_delivered=True)

    def code(self, root: Path) -> Code:
        """Return the query in its canonical form, or nothing if its file cannot be read."""
        with suppress(ConfigError):  # this layer's build reports the error, and other layers go on
            canonical = Statement(self._query(root)).canonical
            return {self.sql if self._is_file else "its query": canonical.encode()}
        return {}

    def features(self, layer_inputs: LayerInputs) -> Opener:
        """Run the query, and return a function that opens its result.

        Raises:
            ConfigError: The query cannot be read or run, or it would measure in degrees or in a
                CRS that is plainly wrong for its inputs.
        """
        assert layer_inputs.in_crs
        query, extent = self._query(layer_inputs.root), _extent(layer_inputs)
        where = self.sql if self._is_file else "sql"

        try:
            self._require_sound(query)
            inputs = {name: layer_inputs.in_crs(name, self.crs) for name in self.inputs}
            folder = Path(tempfile.mkdtemp(dir=layer_inputs.scratch))
            result = run_query(
                query,
                inputs,
                self.crs,
                folder,
                layer_inputs.grids,
                timeout=self.timeout,
                max_growth=self.max_growth,
            )
        except DegreesError as error:
            raise ConfigError(f"{where}: {refusal(str(error), self.crs, extent)}.") from None
        except QueryError as error:
            stop = "" if str(error).endswith("?") else "."
            raise ConfigError(f"{where}: {error}{stop}") from None

        for distorted in _distortions(result, extent):
            if distorted.is_wrong:
                raise ConfigError(f"{where}: {distorted.message}")
        return result

    def run_gate(
        self, layer_inputs: LayerInputs, criteria: Criteria, folder: Path, *, write: bool = True
    ) -> Validation:
        """Run the query and check its result.

        The report gains a caution if the query measures in a CRS that is distorted there, and a
        note if that CRS's unit is not the metre.
        """
        validation = super().run_gate(layer_inputs, criteria, folder, write=write)
        result, report = validation.open_features, validation.report
        assert isinstance(result, QueryResult)

        warnings = [each.message for each in _distortions(result, _extent(layer_inputs))]
        notes = [
            f"Its lengths and areas are in the unit of {label(crs)}, the {unit}."
            for _, crs in result.measures
            if (unit := horizontal(crs).axis_info[0].unit_name) != "metre"
        ]
        report = replace(
            report,
            notes=[*report.notes, *dict.fromkeys(notes)],
            cautions=[*report.cautions, *map(Caution, dict.fromkeys(warnings))],
        )
        return replace(validation, report=report)


def _distortions(result: QueryResult, extent: Extent | None) -> list[Distortion]:
    """Return how the CRSs that a query has measured in misstate sizes within its inputs' extent."""
    found = (distortion(name, crs, extent) for name, crs in result.measures if extent)
    return [each for each in found if each]


def _extent(layer_inputs: LayerInputs) -> Extent | None:
    """Return the extent of all the inputs together, or None if none of them has one."""
    boxes = [report.extent.as_bounds() for report in layer_inputs.reports.values() if report.extent]
    return Extent.around(np.hstack(boxes)) if boxes else None
