"""Copy a project's archive and ledger to where another layers.yaml keeps them."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from spatial_assets.pipeline.exporting.announcing import update_tables
from spatial_assets.pipeline.ownership.guarding import claim_ledger, require_own_ledger
from spatial_assets.pipeline.project import Project
from spatial_assets.resources.database import database_failures
from spatial_assets.resources.errors import ConfigError, ServiceError
from spatial_assets.resources.ledger.copying import copy_rows
from spatial_assets.resources.ledger.ledger import Ledger
from spatial_assets.resources.ledger.tables import Arrival, Decision, ValidationRecord, Version
from spatial_assets.resources.publishing.receipts import require_ours, sign_receipt
from spatial_assets.resources.storage.store import (
    ARCHIVE_FOLDERS,
    Store,
    install,
    shown,
    storage_failures,
)

_HISTORY = (Arrival.id, ValidationRecord.id, Decision.id)


class Copied(NamedTuple):
    """What `move` has copied: the numbers of archive files and of ledger rows."""

    files: int
    rows: int
    unlisted: list[str]
    """The published layers that the new layers.yaml does not have."""


def move(old: Project, new: Project) -> Copied:
    """Copy the old project's archive and ledger to the new project's, and hand over ownership.

    The old ledger and archive are only read.
    """
    with storage_failures("The archive"), database_failures("The ledger"):
        ledger_moves = old.ledger.engine.url != new.ledger.engine.url
        archive_moves = old.store.archive != new.store.archive
        if not (ledger_moves or archive_moves):
            raise ConfigError(
                "Both files name the same ledger and archive, so there is nothing to copy."
            )
        if not _is_in_use(old.ledger):
            raise ConfigError(f"The ledger {_name(old.ledger)} has nothing to copy.")
        if ledger_moves and _is_in_use(new.ledger):
            raise ConfigError(
                f"The ledger {_name(new.ledger)} is not empty, so nothing was copied. If a move "
                "filled it, go on with `run`. Otherwise name a new file or database as `ledger`."
            )

        require_own_ledger(old)
        served = old.ledger.snapshot(old.config.layers).served
        _require_whole(old, served)

        # The archive goes first, so that a new ledger never names files that are not there.
        files = _copy_archive(old.store, new.store) if archive_moves else 0
        rows = copy_rows(old.ledger, new.ledger, old.ledger.owner) if ledger_moves else 0
        claim_ledger(new)
        if ledger_moves:
            _hand_over(new, served.keys() & new.config.layers.keys())
        return Copied(files, rows, [name for name in served if name not in new.config.layers])


def _name(ledger: Ledger) -> str:
    return shown(ledger.file) if ledger.file else f'in the database "{ledger.engine.url.database}"'


def _is_in_use(ledger: Ledger) -> bool:
    """Whether the ledger has any arrival, validation or decision.

    A run that was refused leaves only its failure, which does not count.
    """
    with ledger.read() as records:
        return any(records.session.scalar(sa.select(sa.exists(t))) for t in _HISTORY)


def _require_whole(project: Project, served: Mapping[str, Version]) -> None:
    """Refuse if a layer's files are another ledger's, or a published artifact is missing.

    An artifact that the ledger knows to be damaged may be missing.
    """
    store = project.store
    for name, version in served.items():
        require_ours(store, project.ledger, project.exports[name], ())
        if not (version.damaged or store.holds(version.artifact)):
            raise ConfigError(
                f"{store.shown(version.artifact)} is missing, so nothing was copied. Mount the "
                "archive, or if that file is lost, have `spatial-assets run` make it again."
            )


def _hand_over(new: Project, layers: set[str]) -> None:
    """Sign the receipts and tables with the new ledger's id, which keeps the old ledger out."""
    for name in layers:
        with new.ledger.lock(name) as confirm:
            sign_receipt(new.store, new.ledger, name, confirm)
    try:
        update_tables(new, layers)
    except ServiceError as error:
        raise ServiceError(
            f"Everything was copied, but the tables were not handed over. {error} Each table will "
            "be handed over when its layer next runs with the new ledger."
        ) from None


def _copy_archive(old: Store, new: Store) -> int:
    """Copy every file of the archive, and return how many there were."""
    files = [path for kind in ARCHIVE_FOLDERS for path in (old.archive / kind).glob("**/*")]
    keys = [str(path)[len(str(old.archive)) :].lstrip("/") for path in files if path.is_file()]
    for key in keys:
        with tempfile.TemporaryDirectory() as scratch:
            install(old.fetch(key, Path(scratch)), new.archive / key, move=False)
    return len(keys)
