"""The id with which a ledger signs the receipts and tables that it writes.

The id is kept in the ledger, so it survives a restore. The ledger also keeps the paths that it has
been opened at, and takes a new id at each. If it is still at an earlier path too, it is a copy, and
owns nothing. Otherwise it has moved, and inherits its earlier ids. Of two copies that both seem to
have moved, the first to sign with its new id thus shuts the other out.
"""

import os
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from spatial_assets.resources.ledger import TABLE_TARGET
from spatial_assets.resources.ledger.records import Records
from spatial_assets.resources.ledger.tables import Home, Publication, now
from spatial_assets.resources.storage.digests import digest

ID_BYTES = 16


@dataclass(frozen=True)
class Owner:
    """A ledger, as the owner of files and tables."""

    home: Home
    published_before_upgrade: Callable[[str, str], bool]
    """Given a layer and a version, says whether an earlier release published it from here."""

    @property
    def id(self) -> str:
        """The id with which the ledger signs receipts and tables at its present path."""
        return self.home.owner

    @property
    def copy_notice(self) -> str:
        """A sentence for a refusal that names the original, if this ledger is a copy."""
        return f"This ledger is a copy of {self.home.copy_of}. " if self.home.copy_of else ""

    def has_signed(self, owner_id: str | None) -> bool:
        """Whether the owner id on a receipt or table is this ledger's own, or an inherited one.

        Earlier releases wrote no id, which is None here. An upgraded ledger claims that too.
        """
        if owner_id is None:
            return self.home.upgraded_at is not None
        return owner_id == self.id or owner_id in self.home.inherited

    def has_written(self, owner_id: str | None, layer: str, version: str) -> bool:
        """Whether a table with this owner id, which holds this version of a layer, is ours."""
        if owner_id is None:
            return self.published_before_upgrade(layer, version)
        return self.has_signed(owner_id)


def find_home(records: Records, file: Path | None) -> Home | None:
    """Return the ledger's entry for this path, if it has been opened there before."""
    path = str(file) if file else None
    return records.session.scalar(sa.select(Home).where(Home.file == path))


def add_home(records: Records, file: Path | None, named_by_store: Path | None) -> Home:
    """Enter a path at which the ledger is opened for the first time. Postgres has no path.

    `named_by_store` is the ledger's path according to the receipts of an earlier release.
    """
    path = str(file) if file else None
    homes = list(records.session.scalars(sa.select(Home).order_by(Home.id.desc())))
    own_ids = [*homes[0].inherited, homes[0].owner] if homes else []
    own_homes = [each for each in homes if each.owner in own_ids]
    earlier_files = [Path(each.file) for each in own_homes if each.file]
    first = records.session.scalar(sa.select(Publication).order_by(Publication.id).limit(1))
    is_upgraded = not homes and first is not None
    if is_upgraded and named_by_store:
        earlier_files = [named_by_store]

    home = Home(file=path, owner=_new_id(), inherited=[])
    if original := _another_ledger_among(earlier_files, file):
        home.copy_of = str(original)
    elif homes:
        home.inherited = own_ids
        home.copy_of, home.upgraded_at = homes[0].copy_of, homes[0].upgraded_at
        for earlier in own_homes:  # the ledger may move back, or be mounted at both paths
            earlier.inherited = [*earlier.inherited, home.owner]
        _sign_tables_at_next_run(records)
    elif first:
        # The id is not random, so that a backup from before the upgrade gets the same id when it is
        # restored.
        home.owner = digest([first.published_at.isoformat(), path])[: 2 * ID_BYTES]
        home.upgraded_at = now()
    return records.add(home)


def inherit_ownership(records: Records, file: Path | None, predecessor: Owner) -> None:
    """Give a ledger that `move` has filled an id of its own, and all that the old ledger owned."""
    records.session.execute(sa.delete(Home))
    records.add(
        Home(
            file=str(file) if file else None,
            owner=_new_id(),
            inherited=[*predecessor.home.inherited, predecessor.id],
            upgraded_at=predecessor.home.upgraded_at,
        )
    )


def _sign_tables_at_next_run(records: Records) -> None:
    """Mark each layer that has a PostGIS table, so that its next step signs it with the new id."""
    for layer, exports in records.exports().items():
        if any(target.partition(":")[0] == TABLE_TARGET for target in exports):
            records.progress(layer).needs_upgrade = True


def _new_id() -> str:
    return secrets.token_hex(ID_BYTES)


def _another_ledger_among(paths: Sequence[Path], ours: Path | None) -> Path | None:
    """Return the first of these paths at which there is a file other than our own ledger."""
    for path in paths:
        # Path.exists raises in a folder that this user may not enter.
        if os.path.exists(path) and not (ours and path.samefile(ours)):  # noqa: PTH110
            return path
    return None
