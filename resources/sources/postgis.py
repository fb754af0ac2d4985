"""A PostGIS table or view as a source. Its snapshot is GeoParquet, and meets the same gate."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from resources.digests import checksum, literal_digest
from resources.postgis.catalogue import (
    SpatialTable,
    activity_of,
    choose_table,
)
from resources.postgis.reading import write_geoparquet
from resources.postgis.schemas import require_first_schema
from resources.postgis.session import Cursor, begin, database_name, lock_table, session
from resources.sources.base import (
    Snapshot,
    Source,
    SourceSettings,
    SourceStamp,
)
from resources.store import storage_failures

_LOCKABLE = ("r", "p", "v")


@dataclass(frozen=True)
class TableSource(Source):
    url: str = field(repr=False)
    layer: str | None = None

    @classmethod
    def of(cls, settings: SourceSettings) -> Self:
        return cls(settings.address, settings.reading.layer)

    def stamp(self) -> SourceStamp:
        with session(self.url) as cursor:
            return self._find(cursor)[1]

    def _find(self, cursor: Cursor) -> tuple[SpatialTable, SourceStamp]:
        database = database_name(self.url)
        table = choose_table(cursor, self.layer, f"The database {database}")
        is_qualified = (self.layer or "").lower().startswith(f"{table.schema.lower()}.")
        if table.on_path and not is_qualified:
            require_first_schema(cursor)
        hint = literal_digest(database, table.column, activity_of(cursor, table))
        return table, SourceStamp(str(table), hint, exact=False)

    def snapshot(self, folder: Path) -> Snapshot:
        with session(self.url) as cursor, storage_failures(folder):
            # The hint is taken first, so that a change made during the read is noticed later.
            table, stamp = self._find(cursor)
            begin(cursor, "REPEATABLE READ, READ ONLY")
            if table.kind in _LOCKABLE:
                # Before the first query, or a publisher's TRUNCATE and reload would look empty.
                lock_table(cursor, table.identifier, "ACCESS SHARE")
            folder.mkdir(parents=True, exist_ok=True)
            path = folder / (re.sub(r"\W", "_", table.name) + ".parquet")
            write_geoparquet(cursor, table, path)
            return Snapshot(path, checksum(path), stamp)
