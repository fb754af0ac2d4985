"""Copy a project's archive and ledger to where another layers.yaml keeps them."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from resources.database import database_failures
from resources.errors import ConfigError
from resources.ledger.copying import copy_rows
from resources.ledger.ledger import Ledger
from resources.ledger.tables import Table
from resources.store import ARCHIVE_FOLDERS, Store, storage_failures
from spatial_assets.project import Project


class Copied(NamedTuple):
    files: int
    rows: int


def move(old: Project, new: Project) -> Copied:
    """The old state is only read."""
    with storage_failures("The archive"), database_failures("The ledger"):
        ledger_moves = old.ledger.engine.url != new.ledger.engine.url
        archive_moves = old.store.archive != new.store.archive
        if not (ledger_moves or archive_moves):
            raise ConfigError("Both name the same ledger and archive, so there is nothing to copy.")
        if ledger_moves and not _is_empty(new.ledger):
            raise ConfigError("The new ledger is not empty, so nothing was copied.")
        # The archive goes first, so that a new ledger never names files that are not there.
        files = _copy_archive(old.store, new.store) if archive_moves else 0
        return Copied(files, copy_rows(old.ledger, new.ledger) if ledger_moves else 0)


def _is_empty(ledger: Ledger) -> bool:
    with ledger.read() as records:
        tables = Table.metadata.sorted_tables
        return not any(records.session.scalar(sa.select(sa.exists(each))) for each in tables)


def _copy_archive(old: Store, new: Store) -> int:
    into_archive = Store(published=new.archive, archive=new.archive, work=new.work)
    files = [path for kind in ARCHIVE_FOLDERS for path in (old.archive / kind).glob("**/*")]
    keys = [str(path)[len(str(old.archive)) :].lstrip("/") for path in files if path.is_file()]
    for key in keys:
        with tempfile.TemporaryDirectory() as scratch:
            into_archive.publish(old.fetch(key, Path(scratch)), key)
    return len(keys)
