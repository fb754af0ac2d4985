"""Copy a project's archive and ledger to where another layers.yaml keeps them.

    python deploy/move_state.py OLD.yaml NEW.yaml

Stop everything that writes first. The old state is only read.
"""

import sys
import tempfile
from pathlib import Path

import sqlalchemy as sa

from resources.database import database_failures
from resources.errors import ConfigError, SpatialAssetsError
from resources.ledger.ledger import Ledger
from resources.ledger.tables import Table
from resources.store import ARCHIVE_FOLDERS, Store, storage_failures
from spatial_assets.project import Project

ROWS_AT_ONCE = 200  # a row can carry a whole report


def copy_archive(old: Store, new: Store) -> int:
    into_archive = Store(published=new.archive, archive=new.archive, work=new.work)
    files = [path for kind in ARCHIVE_FOLDERS for path in (old.archive / kind).glob("**/*")]
    keys = [str(path)[len(str(old.archive)) :].lstrip("/") for path in files if path.is_file()]
    for key in keys:
        with tempfile.TemporaryDirectory() as scratch:
            into_archive.publish(old.fetch(key, Path(scratch)), key)
    return len(keys)


def require_empty(ledger: Ledger) -> None:
    with ledger.read() as records:
        if any(records.session.scalar(sa.select(sa.exists(t))) for t in _tables()):
            raise ConfigError("The new ledger is not empty, so nothing was copied.")


def copy_ledger(old: Ledger, new: Ledger) -> int:
    count = 0
    with old.read() as source, new.write() as target:
        for table in _tables():
            query = sa.select(table).execution_options(yield_per=ROWS_AT_ONCE)
            for rows in source.session.execute(query).mappings().partitions():
                target.session.execute(table.insert(), [*map(dict, rows)])
                count += len(rows)
            if "id" in table.c and new.engine.dialect.name == "postgresql":
                sequence = sa.func.pg_get_serial_sequence(table.name, "id")
                target.session.execute(sa.select(sa.func.setval(sequence, sa.func.max(table.c.id))))
    return count


def _tables() -> list[sa.Table]:
    return Table.metadata.sorted_tables


def main(old_file: str, new_file: str) -> None:
    old, new = Project.open(old_file), Project.open(new_file)
    with storage_failures("The archive"), database_failures("The ledger"):
        ledger_moves = old.ledger.engine.url != new.ledger.engine.url
        if ledger_moves:
            require_empty(new.ledger)
        # The archive goes first, so that a new ledger never names files that are not there.
        files = copy_archive(old.store, new.store) if old.store.archive != new.store.archive else 0
        rows = copy_ledger(old.ledger, new.ledger) if ledger_moves else 0
    print(f"Copied {files:,} files and {rows:,} rows. Next: spatial-assets -c {new_file} run")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    try:
        main(*sys.argv[1:])
    except SpatialAssetsError as error:
        sys.exit(str(error))
