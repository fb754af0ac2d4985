"""A PostGIS table or view as a source. Its snapshot is GeoParquet, and meets the same gate."""

import math
import re
import time
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Self

from psycopg2 import errors

from spatial_assets.resources import limits
from spatial_assets.resources.errors import TimeLimitError
from spatial_assets.resources.postgis.catalogue import (
    SpatialTable,
    activity_of,
    choose_table,
)
from spatial_assets.resources.postgis.reading import write_geoparquet
from spatial_assets.resources.postgis.schemas import require_first_schema
from spatial_assets.resources.postgis.session import (
    Cursor,
    begin,
    database_name,
    lock_table,
    require_postgis,
    session,
)
from spatial_assets.resources.sources.base import (
    Snapshot,
    Source,
    SourceSettings,
    SourceStamp,
)
from spatial_assets.resources.storage.digests import checksum, literal_digest
from spatial_assets.resources.storage.store import storage_failures

_LIMIT_TIME = (
    "SELECT set_config(name, least(nullif(setting::int, 0), %(ms)s)::text, true)"
    " FROM pg_settings WHERE name = 'statement_timeout'"
)
# The values of `relkind` that LOCK accepts: tables, partitioned tables and views.
_LOCKABLE = ("r", "p", "v")


@dataclass(frozen=True)
class TableSource(Source):
    """A table or view in PostGIS, chosen by `layer`."""

    url: str = field(repr=False)
    layer: str | None = None
    timeout: timedelta = limits.TIMEOUT
    has_geometry: bool = True

    @classmethod
    def of(cls, settings: SourceSettings) -> Self:
        reading = settings.reading
        return cls(settings.address, reading.layer, settings.timeout, reading.has_geometry)

    def stamp(self) -> SourceStamp:
        """Return an inexact stamp from Postgres's statistics, which may lag behind an edit."""
        with session(self.url) as cursor:
            return self._find(cursor)[1]

    def _find(self, cursor: Cursor) -> tuple[SpatialTable, SourceStamp]:
        database = database_name(self.url)
        if self.has_geometry:
            require_postgis(cursor, self.url)
        where = f"The database {database}"
        table = choose_table(cursor, self.layer, where, has_geometry=self.has_geometry)
        is_qualified = (self.layer or "").lower().startswith(f"{table.schema.lower()}.")
        if table.on_path and not is_qualified:
            require_first_schema(cursor)
        hint = literal_digest(database, table.column, activity_of(cursor, table))
        return table, SourceStamp(str(table), hint, exact=False)

    def snapshot(self, folder: Path) -> Snapshot:
        """Write the rows to GeoParquet, as they stood at one moment.

        Raises:
            TimeLimitError: A query took longer than `timeout`.
        """
        with session(self.url) as cursor, storage_failures(folder):
            # The stamp is taken first, so that a change made during the read is noticed later.
            table, stamp = self._find(cursor)
            begin(cursor, "REPEATABLE READ, READ ONLY")
            if table.kind in _LOCKABLE:
                # Lock before the first query, or a table that its publisher truncates and reloads
                # would look empty.
                lock_table(cursor, table.identifier, "ACCESS SHARE")

            folder.mkdir(parents=True, exist_ok=True)
            path = folder / (re.sub(r"\W", "_", table.name) + ".parquet")

            # If the server has a stricter time limit, that is its owner's wish, and it stays.
            cursor.execute(_LIMIT_TIME, {"ms": math.ceil(self.timeout.total_seconds() * 1000)})
            began = time.monotonic()
            try:
                write_geoparquet(cursor, table, path)
            except errors.QueryCanceled:
                if time.monotonic() - began < self.timeout.total_seconds():
                    raise
                raise TimeLimitError(f"Reading {table}", self.timeout) from None
            return Snapshot(path, checksum(path), stamp)
