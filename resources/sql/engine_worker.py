"""The worker in which SedonaDB answers the queries of `engine.py`."""

import sedonadb  # first, while there is enough static thread-local storage for it

# isort: split
import os
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyproj import _transformer, datadir

from spatial_assets.resources.sql.engine import QueryError, from_bytes, to_bytes

SETTINGS = (
    "datafusion.sql_parser.enable_ident_normalization = false",  # so that NAME needs no quotes
    "datafusion.execution.target_partitions = 1",  # a batch is too small to share out
)


def find_grids() -> None:
    """Make SedonaDB use pyproj's PROJ and folder of grids, if there are pinned or user's grids.

    Left alone, SedonaDB looks for grids in one folder, which is not where pyproj finds those.
    """
    folder = Path(datadir.get_user_data_dir())  # type: ignore[attr-defined]
    if "PROJ_USER_WRITABLE_DIRECTORY" in os.environ or any(folder.glob("*.tif")):
        sedonadb.configure_proj(
            shared_library=_transformer.__file__,  # which is linked to pyproj's PROJ
            database_path=str(Path(datadir.get_data_dir(), "proj.db")),
            search_path=str(folder) if folder.exists() else None,
        )


@cache
def _engine() -> Any:
    find_grids()
    engine = sedonadb.connect()
    for setting in SETTINGS:
        engine.sql(f"SET {setting}").execute()
    return engine


def main(query: str, tables: dict[str, bytes]) -> bytes:
    """Return the result of a query on these tables. All are Arrow IPC streams."""
    engine = _engine()
    try:
        for name, table in tables.items():
            engine.create_data_frame(from_bytes(table)).to_view(name, overwrite=True)
        return to_bytes(pa.table(engine.sql(query)))
    except (sedonadb._lib.SedonaError, pa.ArrowException) as error:
        raise QueryError(str(error)) from None
