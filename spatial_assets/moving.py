"""Copy a project's archive and ledger to where another layers.yaml keeps them."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from resources.database import database_failures
from resources.errors import ConfigError
from resources.ledger.copying import copy_rows
from resources.ledger.ledger import Ledger
from resources.ledger.tables import Arrival, Decision, ValidationRecord, Version
from resources.receipts import require_ours, write_receipt
from resources.store import ARCHIVE_FOLDERS, Store, resolved, shown, storage_failures
from spatial_assets.project import Project

_HISTORY = (Arrival.id, ValidationRecord.id, Decision.id)


class Copied(NamedTuple):
    files: int
    rows: int
    unlisted: list[str]
    """The published layers that the new file does not have."""


def move(old: Project, new: Project) -> Copied:
    """The old ledger and archive are only read."""
    with storage_failures("The archive"), database_failures("The ledger"):
        ledger_moves = old.ledger.engine.url != new.ledger.engine.url
        archive_moves = old.store.archive != new.store.archive
        if not (ledger_moves or archive_moves):
            raise ConfigError("Both name the same ledger and archive, so there is nothing to copy.")
        if not _is_in_use(old.ledger):
            raise ConfigError(f"The ledger {_name(old.ledger)} has nothing to copy.")
        if ledger_moves and _is_in_use(new.ledger):
            raise ConfigError(
                f"The ledger {_name(new.ledger)} is not empty, so nothing was copied. If a move "
                "filled it, go on with `run`. Otherwise name a new file or database as `ledger`."
            )
        served = old.ledger.snapshot(old.config.layers).served
        _require_whole(old, served)
        # The archive goes first, so that a new ledger never names files that are not there.
        files = _copy_archive(old.store, new.store) if archive_moves else 0
        rows = copy_rows(old.ledger, new.ledger) if ledger_moves else 0
        if ledger_moves and resolved(old.store.published) == resolved(new.store.published):
            _hand_over_store(new)
        return Copied(files, rows, [name for name in served if name not in new.config.layers])


def _name(ledger: Ledger) -> str:
    return shown(ledger.file) if ledger.file else f'in the database "{ledger.engine.url.database}"'


def _is_in_use(ledger: Ledger) -> bool:
    """A run that was refused leaves only its failure."""
    with ledger.read() as records:
        return any(records.session.scalar(sa.select(sa.exists(t))) for t in _HISTORY)


def _require_whole(project: Project, served: Mapping[str, Version]) -> None:
    store = project.store
    for name, version in served.items():
        require_ours(store, project.ledger, project.exports[name], ())
        if not (version.damaged or store.holds(version.artifact)):
            raise ConfigError(
                f"{store.shown(version.artifact)} is missing, so nothing was copied. Mount the "
                "archive, or if that file is lost, have `spatial-assets run` make it again."
            )


def _hand_over_store(new: Project) -> None:
    """Its receipts name the old ledger, which would keep the new one out."""
    ledger = new.ledger.snapshot(new.config.layers)
    with tempfile.TemporaryDirectory() as scratch:
        for name in ledger.served:
            write_receipt(new.store, ledger, new.ledger.file, new.exports[name], Path(scratch))


def _copy_archive(old: Store, new: Store) -> int:
    into_archive = Store(published=new.archive, archive=new.archive, work=new.work)
    files = [path for kind in ARCHIVE_FOLDERS for path in (old.archive / kind).glob("**/*")]
    keys = [str(path)[len(str(old.archive)) :].lstrip("/") for path in files if path.is_file()]
    for key in keys:
        with tempfile.TemporaryDirectory() as scratch:
            into_archive.publish(old.fetch(key, Path(scratch)), key)
    return len(keys)
