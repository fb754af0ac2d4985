"""Open the ledger, and read or write it in transactions."""

import glob
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Session

from spatial_assets.resources import limits, progress
from spatial_assets.resources.database import database_failures, engine_for
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.ledger import locks, owners
from spatial_assets.resources.ledger.records import Records
from spatial_assets.resources.ledger.snapshot import LedgerSnapshot
from spatial_assets.resources.ledger.tables import Publication, Table
from spatial_assets.resources.storage.git import keep_out_of_git
from spatial_assets.resources.storage.store import Confirm, storage_failures

HEAD = "0004"
# Dagster uses Alembic's default table. With another name, the ledger can share its database.
REVISION_TABLE = "ledger_revision"
_this_thread = threading.local()
_WAITING_TO_WRITE = (
    "Waiting for another process to finish writing to the ledger, "
    f"for up to {limits.LEDGER_WAIT_S} s."
)


@dataclass(frozen=True)
class LayerFacts:
    """A layer's present settings, from which a migration tells whether the layer is up to date."""

    settings: Mapping[str, Any]
    inputs: Sequence[str]
    code: Sequence[bytes]


class Ledger:
    """A project's ledger in SQLite or Postgres, which is created or migrated on first use."""

    def __init__(
        self,
        url: str,
        layers: Callable[[], Mapping[str, LayerFacts]] = dict,
        named_by_store: Callable[[], Path | None] = lambda: None,
    ) -> None:
        """Note where the ledger is, without opening it. The two functions serve only an upgrade.

        Args:
            url: The database's URL.
            layers: Returns each layer's `LayerFacts`, by name.
            named_by_store: Returns the ledger's path according to the receipts of an earlier
                release. See `owners.add_home`.
        """
        self.url, self.layer_facts, self._named_by_store = url, layers, named_by_store

    @cached_property
    def engine(self) -> sa.Engine:
        """The database's engine. The first use creates the tables, or migrates them."""
        engine = engine_for(self.url)
        with database_failures("The ledger"), storage_failures("The ledger"):
            if engine.dialect.name == "sqlite":
                file = Path(engine.url.database or "")
                file.parent.mkdir(parents=True, exist_ok=True)
                # The pattern also takes in the ledger's log and its locks.
                keep_out_of_git(file.parent, [f"/{glob.escape(file.name)}*"])
            if revision_in(engine) != HEAD:
                with locks.locked(engine, ".migration"):
                    _bring_up_to_date(engine, self.layer_facts)
        return engine

    @property
    def file(self) -> Path | None:
        """The SQLite ledger's absolute path, or None for Postgres."""
        url = self.engine.url
        return Path(url.database or "").resolve() if url.get_backend_name() == "sqlite" else None

    @cached_property
    def owner(self) -> owners.Owner:
        """This ledger, as the owner of the receipts and tables that it writes."""
        with self.read() as records:
            home = owners.find_home(records, self.file)
        if home is None:
            named = self._named_by_store() if self.file else None
            with self.write() as records:
                home = owners.find_home(records, self.file)  # another process may have been first
                home = home or owners.add_home(records, self.file, named)
        return owners.Owner(home, self._published_before_upgrade)

    def _published_before_upgrade(self, layer: str, version: str) -> bool:
        """Whether this ledger published this version of the layer before it had an owner id."""
        if (upgraded_at := self.owner.home.upgraded_at) is None:
            return False
        earlier = Publication.version == version, Publication.published_at <= upgraded_at
        with self.read() as records:
            return records.latest(Publication, layer, *earlier) is not None

    @contextmanager
    def kept_open(self) -> Iterator[None]:
        """Keep one SQLite connection open for all of this thread's transactions in the block.

        That saves time, because SQLite reads its schema for each connection, and flushes its log as
        the last connection closes. For Postgres this does nothing.
        """
        if self.engine.dialect.name != "sqlite" or self._idle_connection():
            yield
            return

        with database_failures("The ledger"):
            connection = self.engine.connect()
        outer, _this_thread.connection = getattr(_this_thread, "connection", None), connection
        try:
            yield
        finally:
            _this_thread.connection = outer
            connection.close()

    def _idle_connection(self) -> sa.Connection | None:
        """Return the connection that `kept_open` holds, unless it is in a transaction."""
        kept: sa.Connection | None = getattr(_this_thread, "connection", None)
        if kept is None or kept.engine is not self.engine or kept.in_transaction():
            return None
        kept.rollback()  # a commit that failed, as on a full disk, leaves its transaction behind
        return kept

    @contextmanager
    def _transaction(self, *, writing: bool, dry_run: bool = False) -> Iterator[Records]:
        engine, bind = self.engine, self._idle_connection() or self.engine
        with database_failures("The ledger"), Session(bind, expire_on_commit=False) as session:
            with progress.waiting_if_slow(_WAITING_TO_WRITE) if writing else nullcontext():
                if engine.dialect.name == "sqlite":
                    session.execute(sa.text("BEGIN IMMEDIATE" if writing else "BEGIN"))
                else:
                    _begin_in_postgres(session, writing=writing)
            yield Records(session)
            if not dry_run:
                session.commit()

    def read(self) -> AbstractContextManager[Records]:
        """Open a transaction for reading, which sees one consistent view of the ledger."""
        return self._transaction(writing=False)

    def write(self, *, dry_run: bool = False) -> AbstractContextManager[Records]:
        """Open a transaction for writing, which commits at the end of the block.

        Writers take turns, so what a writer reads still holds when it commits. A `dry_run` sees its
        own entries, and is rolled back at the end.
        """
        return self._transaction(writing=True, dry_run=dry_run)

    def snapshot(self, layers: Collection[str] | None = None) -> LedgerSnapshot:
        """Return the latest entries of these layers, or of every layer if `layers` is None."""
        with self.read() as records:
            return records.snapshot(layers)

    def lock(self, layer: str, *, wait: bool = True) -> AbstractContextManager[Confirm]:
        """Hold a layer's lock in a `with` block, which gets a function that confirms the lock.

        Raises:
            BusyError: The lock is taken, and `wait` is false.
            LockError: The lock stayed taken for `limits.LOCK_WAIT_S`.
        """
        return locks.locked(self.engine, layer, wait=wait)

    @contextmanager
    def lock_once(self, name: str) -> Iterator[None]:
        """Hold a lock whose name is never used again, and then delete its lock file, if any."""
        try:
            with self.lock(name):
                yield
        finally:
            if self.engine.dialect.name == "sqlite":
                locks.file_of(self.engine, name).unlink(missing_ok=True)

    def is_locked(self, layer: str) -> bool:
        """Whether anyone holds the layer's lock. This finds out by trying to take it."""
        try:
            with self.lock(layer, wait=False):
                return False
        except locks.BusyError:
            return True


def _begin_in_postgres(session: Session, *, writing: bool) -> None:
    """Begin a transaction whose waits have a limit. A writer first waits for its turn."""
    isolation = "READ COMMITTED" if writing else "REPEATABLE READ"
    connection = session.connection(execution_options={"isolation_level": isolation})
    connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{limits.LEDGER_WAIT_S}s'")
    if writing:
        key = locks.advisory_key(".write")
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(key)))


def revision_in(engine: sa.Engine) -> str | None:
    """Return the database's migration revision, or None if it holds no ledger yet."""
    with engine.connect() as connection:
        if not sa.inspect(connection).has_table(REVISION_TABLE):
            return None
        return connection.scalar(sa.text(f"SELECT version_num FROM {REVISION_TABLE}"))  # type: ignore[no-any-return]


def _bring_up_to_date(engine: sa.Engine, layers: Callable[[], Mapping[str, LayerFacts]]) -> None:
    """Create the ledger's tables, or migrate the existing tables, in one transaction."""
    is_new = revision_in(engine) is None
    with engine.begin() as connection:
        if engine.dialect.name == "sqlite":
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            connection.exec_driver_sql("BEGIN IMMEDIATE")  # or each CREATE would commit alone
        if is_new:
            _create(connection)
        else:
            migrate(connection, layers())


def _create(connection: sa.Connection) -> None:
    """Create the tables as the migrations would, without the fifth of a second that those take."""
    Table.metadata.create_all(connection, checkfirst=False)
    number = sa.Column("version_num", sa.String(32), primary_key=True)
    revision = sa.Table(REVISION_TABLE, sa.MetaData(), number)
    revision.create(connection)
    connection.execute(revision.insert().values(version_num=HEAD))


def migrate(connection: sa.Connection, layers: Mapping[str, LayerFacts], to: str = HEAD) -> None:
    """Run the Alembic migrations up to the revision `to`.

    Raises:
        ConfigError: The ledger was written by a newer release.
    """
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config()
    config.set_main_option("script_location", f"{__package__}:migrations")
    config.attributes.update(connection=connection, layers=layers, version_table=REVISION_TABLE)
    try:
        command.upgrade(config, to)
    except CommandError:
        raise ConfigError(
            "The ledger was written by a newer spatial-assets. Upgrade this installation."
        ) from None
