"""Copy a ledger, without creating, migrating or locking the original."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa

from spatial_assets.resources.database import database_failures, engine_for, parse_url
from spatial_assets.resources.errors import ConfigError, ServiceError
from spatial_assets.resources.ledger.ledger import HEAD, Ledger, revision_in
from spatial_assets.resources.ledger.owners import Owner, inherit_ownership
from spatial_assets.resources.ledger.tables import Table
from spatial_assets.resources.storage.store import storage_failures

# A run writes in bursts, with the work on a layer between them.
MOST_TRIES, PAUSE_S = 100, 0.1
BATCH_ROWS = 200  # a row can carry a whole report


def copy_of(ledger: Ledger, file: Path) -> Ledger:
    """Copy the ledger into a SQLite file, and return the copy. It is empty if no ledger exists."""
    url, copy = parse_url(ledger.url), Ledger(f"sqlite:///{file}", ledger.layer_facts)
    with database_failures("The ledger"), storage_failures("The ledger"):
        if url.get_backend_name() == "sqlite":
            _copy_files(Path(url.database or "").resolve(), file)
        else:
            copy_rows(ledger, copy)
    return copy


def _copy_files(original: Path, copy: Path) -> None:
    """Copy a SQLite database and its log as files, trying again until neither changes meanwhile.

    Even a read-only connection would make files beside a database that has a write-ahead log.
    """
    copies = {Path(f"{original}{end}"): Path(f"{copy}{end}") for end in ("", "-wal")}

    def stamps() -> dict[Path, tuple[int, int]]:
        found = {path: path.stat() for path in copies if path.exists()}
        return {path: (stat.st_size, stat.st_mtime_ns) for path, stat in found.items()}

    for _ in range(MOST_TRIES):
        for target in copies.values():
            target.unlink(missing_ok=True)
        with suppress(FileNotFoundError):  # the log is deleted as the last connection closes
            before = stamps()
            for path in before:
                shutil.copyfile(path, copies[path])
            if stamps() == before:
                return
        time.sleep(PAUSE_S)
    raise ServiceError("The ledger kept changing while it was read. Try again after the run.")


def copy_rows(original: Ledger, copy: Ledger, successor_of: Owner | None = None) -> int:
    """Replace the copy's rows with the original's, and return how many there were.

    If `successor_of` is the original's owner, the copy inherits the original's files and tables.
    """
    revision = revision_in(engine_for(original.url))
    if revision is None:
        return 0
    if revision != HEAD:
        raise ConfigError(
            "The ledger was written by another release of spatial-assets, and is left as it is. "
            "If that release was older, `spatial-assets status` brings the ledger up to date."
        )

    count = 0
    with original.read() as source, copy.write() as target:
        for table in reversed(Table.metadata.sorted_tables):
            target.session.execute(table.delete())

        for table in Table.metadata.sorted_tables:
            rows = source.session.execute(table.select().execution_options(yield_per=BATCH_ROWS))
            for batch in rows.mappings().partitions(BATCH_ROWS):
                target.session.execute(table.insert(), [dict(row) for row in batch])
                count += len(batch)
            if "id" in table.c and copy.engine.dialect.name == "postgresql":
                sequence = sa.func.pg_get_serial_sequence(table.name, "id")
                target.session.execute(sa.select(sa.func.setval(sequence, sa.func.max(table.c.id))))

        if successor_of:
            inherit_ownership(target, copy.file, successor_of)
    return count
