"""The process in which SedonaDB runs. It answers `engine.py` until that closes the pipe."""

from contextlib import suppress
from multiprocessing.connection import Connection

SETTINGS = (
    "datafusion.sql_parser.enable_ident_normalization = false",  # so that NAME needs no quotes
    "datafusion.execution.target_partitions = 1",  # a batch is too small to share out
)


def serve(pipe: Connection) -> None:
    import sedonadb  # first, while there is room for it

    # isort: split
    import pyarrow as pa

    from resources.shaping.engine import from_bytes, to_bytes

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
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        serve(Connection(int(descriptor)))
