"""Run a layer's query, from files to a file, in a worker of its own."""

import signal
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from spatial_assets.geo.proj.grids import Grids
from spatial_assets.resources import limits
from spatial_assets.resources.errors import ServiceError, TaskError
from spatial_assets.resources.formats.artifacts.extract import Extract
from spatial_assets.resources.formats.core.batches import joined
from spatial_assets.resources.formats.core.features import GEOMETRY, Features, folded
from spatial_assets.resources.processes.workers import WorkerEndedError, call_once
from spatial_assets.resources.sql.engine import QueryError
from spatial_assets.resources.sql.statement import Tables

ROWS, SPILLS = "rows.arrows", "spills"
# Past this, sorts, groups and spatial joins spill to disk. It is the same on every machine,
# because the order in which floats are added depends on where a group spills.
MEMORY_BYTES = 2**30


class DegreesError(QueryError):
    """A query would measure in degrees. The error's text is the name of the function that would."""


class EngineError(TaskError):
    """The engine ran short of memory or disk, through no fault in the query's text."""


@dataclass(frozen=True)
class QueryTask:
    """What the worker needs to run a query."""

    folder: Path
    """The scratch folder, which holds a Parquet file of each input."""
    sql: str
    crs: str
    tables: Tables
    memory_bytes: int


@dataclass(frozen=True)
class QueryResult:
    """The rows that a query gave, in a file. Calling the result opens them as `Features`."""

    path: Path
    crs: str | None
    """The CRS of the geometry, or None if the query gave a table."""
    count: int
    measures: list[tuple[str, str]]
    """Each measuring function that the query used, with the CRS that it measured in."""

    @contextmanager
    def __call__(self) -> Iterator[Features]:
        with pa.OSFile(str(self.path)) as file, pa.ipc.open_stream(file) as reader:
            attributes, batches = pa.schema(list(reader.schema)[:-1]), joined(reader)
            yield Features(
                attributes, batches, self.crs, stated_count=self.count, has_geometry=bool(self.crs)
            )


def run_query(
    sql: str,
    inputs: Mapping[str, Extract],
    crs: str,
    folder: Path,
    grids: Grids | None,
    *,
    timeout: timedelta = limits.TIMEOUT,
    max_growth: float = limits.GROWTH,
) -> QueryResult:
    """Run a layer's query in a worker process, and return its result.

    Args:
        inputs: The tables that the query may read, by name. All must be in `crs`.
        folder: A scratch folder, which takes a copy of each input and the result's rows.

    Raises:
        QueryError: The query is at fault, or has grown to over `max_growth` times its inputs.
        TimeLimitError: It took longer than `timeout`.
    """
    tables = {name: _stage(each, folder / f"{name}.parquet") for name, each in inputs.items()}
    input_bytes = sum(_bulk(folder / f"{name}.parquet") for name in inputs)
    (folder / SPILLS).mkdir(exist_ok=True)

    try:
        result: QueryResult = call_once(
            "spatial_assets.resources.sql.query_worker",
            QueryTask(folder, sql, crs, tables, MEMORY_BYTES),
            subject="sql: The query",
            timeout=timeout,
            watch=partial(_require_bounded, folder, input_bytes, max_growth),
            grids=grids,
        )
    except EngineError as error:
        raise ServiceError(f"sql: {error}") from None
    except WorkerEndedError as ended:
        cause = signal.strsignal(-ended.status) if ended.status < 0 else f"status {ended.status}"
        raise ServiceError(
            f"sql: The engine ended without an answer ({cause}). Is memory short?"
        ) from None
    return result


def _bulk(staged: Path) -> int:
    """Return an input's bytes, plus a fixed amount for each row so that narrow rows count too."""
    return int(staged.stat().st_size + limits.ROW_BYTES * pq.read_metadata(staged).num_rows)


def _require_bounded(folder: Path, input_bytes: int, max_growth: float) -> None:
    """Stop a query that has grown too far. A sort spills its rows before it gives the first."""
    written = 0
    with suppress(FileNotFoundError):  # the result is not begun, or a spill has just been read
        written = sum(file.stat().st_size for file in (folder / SPILLS).rglob("*"))
        written = max(written, (folder / ROWS).stat().st_size)
    growth = written / max(input_bytes, 1)
    if written > limits.GROWTH_COUNTS_FROM_BYTES and growth > max_growth:
        raise QueryError(
            f"the query was stopped at {written / 2**30:,.1f} GiB, which is {growth:,.0f} times "
            "the size of its inputs. Does a join lack its condition? If the size is meant, raise "
            "`max_growth`"
        )


def _stage(extract: Extract, path: Path) -> dict[str, str]:
    """Copy an input to plain Parquet, and return each column's published name by its name there.

    Names are folded so that a query may use any case, unless two would then be the same.
    """
    with extract.read() as features:
        geometry = [pa.field(GEOMETRY, pa.large_binary())] if features.has_geometry else []
        fields = [*features.attributes, *geometry]
        alike = Counter(folded(field.name) for field in fields)
        names = {folded(f.name) if alike[folded(f.name)] == 1 else f.name: f.name for f in fields}
        schema = pa.schema(zip(names, (field.type for field in fields), strict=True))
        # Plain WKB: from GeoParquet, SedonaDB 0.5 loses the geometry's type within a SELECT list.
        with pq.ParquetWriter(path, schema, compression="none", use_dictionary=False) as writer:
            for batch in features.batches:
                writer.write_batch(pa.record_batch(batch.columns[: len(fields)], schema=schema))
    return names
