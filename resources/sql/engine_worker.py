"""The process in which SedonaDB runs. It answers `engine.py` until that closes the pipe."""

import os
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

SETTINGS = (
    "datafusion.sql_parser.enable_ident_normalization = false",  # so that NAME needs no quotes
    "datafusion.execution.target_partitions = 1",  # a batch is too small to share out
)


def find_grids() -> None:
    """Make SedonaDB use pyproj's PROJ and folder of grids, if there are pinned or user's grids.

    Left alone, SedonaDB looks for grids in one folder, which is not where pyproj finds those.
    """
    import sedonadb
    from pyproj import _transformer, datadir

    folder = Path(datadir.get_user_data_dir())  # type: ignore[attr-defined]
    if "PROJ_USER_WRITABLE_DIRECTORY" in os.environ or any(folder.glob("*.tif")):
        sedonadb.configure_proj(
            shared_library=_transformer.__file__,  # which is linked to pyproj's PROJ
            database_path=str(Path(datadir.get_data_dir(), "proj.db")),
            search_path=str(folder) if folder.exists() else None,
        )


def serve(pipe: Connection) -> None:
    """Answer each query that comes through the pipe with its result, or the text of its error."""
    import sedonadb  # first, while there is enough static thread-local storage for it

    # isort: split
    import pyarrow as pa

    from spatial_assets.resources.sql.engine import from_bytes, to_bytes

    find_grids()
    engine = sedonadb.connect()
    for setting in SETTINGS:
        engine.sql(f"SET {setting}").execute()

    while True:
        query, tables = pipe.recv()
        try:
            for name, table in tables.items():
                engine.create_data_frame(from_bytes(table)).to_view(name, overwrite=True)
            pipe.send(to_bytes(pa.table(engine.sql(query))))
        except (sedonadb._lib.SedonaError, pa.ArrowException) as error:
            pipe.send(str(error))


def main(descriptor: str) -> None:
    """Answer queries on the pipe with this file descriptor, until its other end is closed."""
    with suppress(EOFError, ConnectionError):
        serve(Connection(int(descriptor)))
