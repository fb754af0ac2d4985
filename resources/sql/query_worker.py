"""The worker in which a layer's query runs, for `query.py`."""

import sedonadb  # first, while there is enough static thread-local storage for it

# isort: split
import json
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import pyarrow as pa
from sedonadb.udf import arrow_udf

from spatial_assets.checks.core.declaration import same_crs
from spatial_assets.geo.proj.interpretation import WGS84, horizontal
from spatial_assets.resources.formats.core.features import GEOMETRY, folded
from spatial_assets.resources.sql.engine import QueryError
from spatial_assets.resources.sql.engine_worker import configure, find_grids
from spatial_assets.resources.sql.overflow import guarded
from spatial_assets.resources.sql.plans import (
    physical_plan,
    require_own_tables,
    require_single_values,
)
from spatial_assets.resources.sql.query import ROWS, SPILLS, DegreesError, QueryResult, QueryTask
from spatial_assets.resources.sql.query_faults import (
    explained,
    reorders,
    require_sound_negation,
    require_steady_order,
)
from spatial_assets.resources.sql.query_result import ResultColumns, geometry_metadata
from spatial_assets.resources.sql.statement import Statement
from spatial_assets.resources.sql.tokens import literal, quoted
from spatial_assets.resources.sql.units import MEASURES

SETTINGS = (
    "datafusion.sql_parser.enable_ident_normalization = false",  # `Statement` has folded names
    "datafusion.execution.batch_size = 2048",  # a batch of large polygons must fit in memory
    # Threads and chance would decide the order of rows, and so the last digits of a sum.
    "datafusion.execution.target_partitions = 1",
    "sedona.spatial_join.parallel_refinement_chunk_size = 0",
    "sedona.spatial_join.concurrent_build_side_collection = false",
    "sedona.spatial_join.debug.random_seed = 0",
)


class _Query:
    """A task's query, with the engines that plan and run it."""

    def __init__(self, task: QueryTask) -> None:
        self.folder, self.sql, self.crs, self.tables = task.folder, task.sql, task.crs, task.tables
        self.memory_bytes = task.memory_bytes

    def run(self) -> QueryResult:
        """Check the query's plan, and write its rows to a file in a steady order."""
        statement, engine = Statement(self.sql), self._engine()
        sql = statement.for_engine(self._engine_crs, self.tables)
        require_own_tables(engine, sql, {*statement.subquery_names()})
        columns = ResultColumns.of(pa.schema(engine.sql(sql).schema), statement, self.tables)
        measures = self._measures(sql)
        plan = physical_plan(engine, sql)
        require_sound_negation(sql, plan)
        require_single_values(engine, sql)

        if reorders(plan):
            if "UnionExec" in plan and columns.has_unnamed_geometry:
                raise QueryError("the result's geometry has no name. Write AS geometry after it")
            # The engine cannot sort by an aggregate that has no name.
            keys = columns.positions[:-1] if columns.has_unnamed_geometry else columns.positions
            sql = statement.for_engine(self._engine_crs, self.tables, keys)
            require_steady_order(physical_plan(engine, sql))

        count = 0
        with pa.ipc.new_stream(self.folder / ROWS, columns.schema) as writer:
            for batch in pa.RecordBatchReader.from_stream(engine.sql(guarded(engine, sql))):
                writer.write_batch(columns.arranged(batch))
                count += len(batch)
        crs = None if columns.geometry is None else self._crs_of(columns.geometry)
        return QueryResult(self.folder / ROWS, crs, count, measures)

    @cached_property
    def _engine_crs(self) -> str:
        return WGS84 if self.crs == WGS84 else horizontal(self.crs).to_json()

    def _crs_of(self, geometry: dict[str, Any]) -> str:
        stated = geometry.get("crs") or self.crs
        crs = stated if isinstance(stated, str) else json.dumps(stated)
        return next((each for each in (self.crs, WGS84) if same_crs(each, crs)), crs)

    def _engine(self) -> Any:
        engine = sedonadb.connect()
        engine.options.memory_limit = self.memory_bytes
        engine.options.temp_dir = str(self.folder / SPILLS)
        configure(engine, SETTINGS)
        geometry = f"st_setcrs(st_geomfromwkb(geometry), {literal(self._engine_crs)}) AS geometry"
        for name, columns in self.tables.items():
            engine.read_parquet(self.folder / f"{name}.parquet").to_view("staged input")
            listed = ", ".join(geometry if each == GEOMETRY else quoted(each) for each in columns)
            engine.sql(f'SELECT {listed} FROM "staged input"').to_view(folded(name))
            engine.drop_view("staged input")
        return engine

    def _measures(self, sql: str) -> list[tuple[str, str]]:
        """Return each measuring function in the query with its CRS, and refuse one in degrees.

        The engine knows the CRS of each expression, and tells it to a function while it plans. So
        another engine plans the query, with stand-ins for the functions that measure.
        """
        seen: list[tuple[str, Any]] = []

        def return_type(name: str, types: list[Any], _: object) -> object:
            seen.append((name, types[0]))
            return types[0] if MEASURES[name] == "geometry" else pa.type_for_alias(MEASURES[name])

        engine = self._engine()
        for name in MEASURES:
            engine.register(arrow_udf(partial(return_type, name), name=name)(lambda *_: None))
        engine.sql(sql)
        # A join's condition is looked at only by the later stages, which may balk at a stand-in.
        with suppress(sedonadb._lib.SedonaError):
            physical_plan(engine, sql)

        found = set()
        for name, type_ in seen:
            geometry = geometry_metadata(pa.field(type_))
            if geometry is None:
                raise QueryError(
                    f"{name} is given a CRS for each row, which could be in degrees. Name one CRS, "
                    "as in ST_Transform(geometry, 25832)"
                )
            if geometry.get("edges", "planar") == "planar":  # geography is measured in metres
                if horizontal(crs := self._crs_of(geometry)).is_geographic:
                    raise DegreesError(name)
                found.add((name, crs))
        return sorted(found)


def main(task: QueryTask) -> QueryResult:
    """Run a query, and leave its rows in the task's folder."""
    find_grids()
    try:
        return _Query(task).run()
    except (sedonadb._lib.SedonaError, pa.ArrowException, OSError) as error:
        raise explained(error, task.tables) from None
