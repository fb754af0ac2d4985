"""The worker in which SedonaDB answers the queries of `engine.py`."""

import sedonadb  # first, while there is enough static thread-local storage for it

# isort: split
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyproj import _transformer, datadir

from spatial_assets.resources.sql.engine import QueryError, from_bytes, to_bytes
from spatial_assets.resources.sql.extra_functions import register_functions
from spatial_assets.resources.sql.overflow import guarded, register_guards
from spatial_assets.resources.sql.plans import require_own_tables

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


def configure(engine: Any, settings: Sequence[str]) -> None:
    """Give a new engine these settings, and our own functions."""
    for setting in settings:
        engine.sql(f"SET {setting}").execute()
    register_functions(engine)
    register_guards(engine)


@cache
def _engine() -> Any:
    find_grids()
    configure(engine := sedonadb.connect(), SETTINGS)
    return engine


@cache  # a condition is asked again for each batch
def _checked(query: str, *tables: str) -> str:
    """Return a query on these tables with its guards, unless it would read something else."""
    require_own_tables(_engine(), query, tables)
    return guarded(_engine(), query)


def main(query: str, tables: dict[str, bytes]) -> bytes:
    """Return the result of a query on these tables. All are Arrow IPC streams."""
    engine = _engine()
    try:
        for name, table in tables.items():
            engine.create_data_frame(from_bytes(table)).to_view(name, overwrite=True)
        return to_bytes(pa.table(engine.sql(_checked(query, *tables) if tables else query)))
    except (sedonadb._lib.SedonaError, pa.ArrowException) as error:
        raise QueryError(str(error)) from None
