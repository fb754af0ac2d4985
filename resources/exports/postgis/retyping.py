"""Change the type or SRID of a table's geometry column, under whatever users have built on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import psycopg2
from psycopg2 import errors, sql

from spatial_assets.resources.errors import ServiceError
from spatial_assets.resources.exports.postgis.encoding import GEOM
from spatial_assets.resources.exports.postgis.geometry_column import GeometryColumnType
from spatial_assets.resources.exports.postgis.ownership import OwnershipRecord
from spatial_assets.resources.exports.postgis.triggers import triggers_of
from spatial_assets.resources.exports.postgis.views import SavedView, saved_views
from spatial_assets.resources.postgis.session import Cursor, Sql, execute, listed


@dataclass
class Retyping:
    """A change of a table's geometry column from the `present` type to the `wanted` one.

    Postgres rebuilds indexes and constraints itself. Views and triggers are dropped and made again
    here. Postgres refuses the change if anything else uses the column, such as a generated column
    or a policy.
    """

    cursor: Cursor
    oid: int
    mark: OwnershipRecord
    present: GeometryColumnType | None
    wanted: GeometryColumnType | None
    """None for a layer that has no geometry, which leaves nothing to change here."""
    _views: list[SavedView] = field(default_factory=list, init=False)

    def apply(self, *, has_rows: bool) -> None:
        """Change the column, unless it is as wanted already.

        `has_rows` says that the old rows are still in the table. They are then given a geometry
        that the new column takes, which may be an empty one.
        """
        present, wanted = self.present, self.wanted
        if wanted is None or present == wanted:
            return
        if has_rows:
            self._retype(
                wanted, wanted.value if present and present.takes(wanted) else wanted.empty
            )
        elif present and present.type == wanted.type:
            self._alter(wanted.constraint_actions)
        else:
            self._retype(wanted, sql.NULL)

    def refresh_views(self) -> None:
        """Fill the materialized views that were made again, if they held rows before."""
        for view in self._views:
            with self._obstacles_explained(view):
                view.refresh(self.cursor)

    def _retype(self, wanted: GeometryColumnType, using: Sql) -> None:
        """Drop the column's views and triggers, alter its type, and make them again.

        `using` is the SQL for the new geometry of each old row.
        """
        retype = sql.SQL("ALTER {} TYPE {} USING {}").format(
            sql.Identifier(GEOM), sql.SQL(wanted.type), using
        )

        triggers = triggers_of(self.cursor, self.oid, using_column=GEOM)
        with self._obstacles_explained():
            self._views = saved_views(self.cursor, self.oid, GEOM)
            self._run(
                *(trigger.drop for trigger in triggers),
                *(drop for view in self._views for drop in view.drop_rules),
                *(view.drop for view in reversed(self._views)),
            )
            self._alter([retype, *wanted.constraint_actions])
            self._run("DISCARD PLANS")  # a trigger that the deletion ran remembers the old type
            self._run(*(trigger.create for trigger in triggers))

        for view in self._views:
            with self._obstacles_explained(view):
                self._run(view.create)
        for view in self._views:
            with self._obstacles_explained(view):
                view.restore(self.cursor)

        # A trigger may read a materialized view, or refresh it CONCURRENTLY.
        if triggers_of(self.cursor, self.oid):
            self.refresh_views()

    def _alter(self, actions: list[sql.Composed]) -> None:
        execute(self.cursor, "ALTER TABLE {} {}", sql.Identifier(*self.mark.table), listed(actions))

    def _run(self, *statements: str) -> None:
        for statement in statements:
            self.cursor.execute(statement)

    @contextmanager
    def _obstacles_explained(self, view: SavedView | None = None) -> Iterator[None]:
        try:
            yield
        except (errors.LockNotAvailable, errors.DeadlockDetected):
            raise
        except psycopg2.Error as error:
            if self.cursor.connection.closed:
                raise
            where = f"in view {view.name}" if view else None
            said = filter(None, [where, error.diag.message_primary, error.diag.message_detail])
            raise self._refusal(" ".join(": ".join(said).split()).rstrip(".")) from None
        except ServiceError as error:
            raise self._refusal(str(error)) from None

    def _refusal(self, obstacle: str) -> ServiceError:
        return ServiceError(
            f"Table {'.'.join(self.mark.table)} in PostGIS still holds version "
            f'{self.mark.version}. The export would have to change column "{GEOM}" to '
            f"{self.wanted}, and create its views again, but: {obstacle}. Put that right, and run "
            "again. Or drop what is in the way, run again, and then recreate what you dropped."
        )
