"""The mark by which an exported table is known as ours, kept in the database with the table.

It is the comment on the table's SRID constraint. That survives a dump and goes when the table is
dropped, and users who write the table's own comment cannot lose it.
"""

import json
from dataclasses import asdict, dataclass, field, replace

from psycopg2 import sql

from spatial_assets.resources.errors import ServiceError
from spatial_assets.resources.exports.postgis.destination import Destination
from spatial_assets.resources.ledger import TABLE_TARGET
from spatial_assets.resources.ledger.locks import advisory_key
from spatial_assets.resources.ledger.owners import Owner
from spatial_assets.resources.postgis.schemas import usable_schema
from spatial_assets.resources.postgis.session import Cursor, execute, waiting_for, writing

CONSTRAINT = "spatial_assets_srid"


@dataclass(frozen=True)
class OwnershipRecord:
    """What an exported table records of itself: whose it is, and which version it holds."""

    table: list[str]
    """The schema and name. `CREATE TABLE (LIKE …)` copies the mark, and a copy is not ours."""
    version: str
    columns: list[str]
    """The columns that the export wrote. Any others were added by users."""
    layer: str
    target: str = TABLE_TARGET
    names_schema: bool = False
    """Whether the layer gave the schema itself, and did not leave it to the search path."""
    is_abandoned: bool = False
    """Whether the layer has stopped updating this table."""
    owner: str | None = None
    """The id of the ledger that wrote the table. Earlier releases recorded no id or fingerprint."""
    fingerprint: str | None = None
    """The count and a hash of the rows as they were written, in the `fingerprinted` columns."""
    fingerprinted: list[str] = field(default_factory=list)

    def is_of(self, owner: Owner) -> bool:
        """Whether that ledger wrote the table."""
        return owner.has_written(self.owner, self.layer, self.version)


def place_of(cursor: Cursor, destination: Destination) -> list[str]:
    """Return the schema and the name of a destination's table, with the defaults filled in."""
    return [usable_schema(cursor, destination.schema), destination.table or destination.layer]


def take_turn(cursor: Cursor, place: list[str]) -> None:
    """Keep our other writers from the table, which need not exist, until the transaction ends.

    Call it in a READ COMMITTED transaction, to see what they committed meanwhile.
    """
    key = advisory_key(f".export {json.dumps(place)}")
    with waiting_for(place):
        cursor.execute("SELECT pg_advisory_xact_lock(%s)", [key])


def find_table(cursor: Cursor, place: list[str]) -> int | None:
    """Return the oid of the table, view or other relation at this place, or else None."""
    cursor.execute("SELECT to_regclass(format('%%I.%%I', %s, %s))::oid", place)
    oid: int | None = cursor.fetchone()[0]
    return oid


def read_mark(cursor: Cursor, place: list[str]) -> OwnershipRecord | None:
    """Return the mark on the table at this place, or None if it has no mark of its own."""
    cursor.execute(
        "SELECT obj_description(oid, 'pg_constraint') FROM pg_constraint"
        " WHERE conrelid = %s AND conname = %s",
        [find_table(cursor, place), CONSTRAINT],
    )
    try:
        # Earlier releases recorded no layer, and always named the table for it.
        mark = OwnershipRecord(**{"layer": place[1]} | json.loads(cursor.fetchone()[0]))
    except (TypeError, ValueError):  # no constraint, no comment, or someone else's
        return None
    return mark if mark.table == place else None


def own_mark(
    cursor: Cursor, destination: Destination, owner: Owner, *, to_write: bool = False
) -> OwnershipRecord | None:
    """Return a table's mark, if this layer of this ledger keeps it up to date, and otherwise None.

    With `to_write`, first wait for our other writers of the table, as `take_turn` does.
    """
    try:
        place = place_of(cursor, destination)
    except ServiceError:  # the export says what is wrong with the schema
        return None
    if to_write:
        take_turn(cursor, place)
    mark = read_mark(cursor, place)
    if mark is None or mark.layer != destination.layer or mark.is_abandoned:
        return None
    return mark if mark.is_of(owner) else None


def replaceable_mark(
    cursor: Cursor, place: list[str], destination: Destination, owner: Owner
) -> OwnershipRecord:
    """Return the mark of an existing table whose rows this layer may replace.

    Raises:
        ServiceError: The table was not made by us, or belongs to another project or layer.
    """
    mark = read_mark(cursor, place)
    if mark is None:
        raise ServiceError(
            f"{'.'.join(place)} exists in PostGIS and was not created by spatial-assets, so it is "
            "left as it is. Rename that table, or give the layer another `export_table` or "
            "`export_schema`."
        )
    if not mark.is_of(owner):
        raise ServiceError(
            f"{'.'.join(place)} in PostGIS is another project's table, so it is left as it is. "
            f"{owner.copy_notice}"
            "Give this project a `postgis` or an `export_schema` of its own. If this "
            "project replaces the other for good, as it does after a lost ledger, "
            f"`spatial-assets take-over {destination.layer}` makes this project the owner."
        )

    # layers.yaml refuses two layers that name one table in the same way: both with a schema, or
    # both without. So if the mark's layer named the table as this layer does, it has been removed.
    is_spelt_alike = mark.names_schema == bool(destination.schema)
    if mark.layer == destination.layer or mark.is_abandoned or is_spelt_alike:
        return mark
    setting = (
        f"with `export_schema: {place[0]}`" if mark.names_schema else "with no `export_schema`"
    )
    raise ServiceError(
        f"{destination.layer} was not exported to PostGIS: {'.'.join(place)} holds layer "
        f"{mark.layer}. Give one of the two layers another `export_table`. If {mark.layer} was "
        f"renamed or removed, export {destination.layer} once {setting} to take its table over."
    )


def take_over(url: str, destination: Destination, owner: Owner) -> bool:
    """Make this ledger the owner of a table that another exported, and return whether it did."""
    with writing(url) as cursor:
        place = place_of(cursor, destination)
        take_turn(cursor, place)
        mark = read_mark(cursor, place)
        if mark is None or mark.is_of(owner):
            return False
        write_mark(cursor, replace(mark, owner=owner.id))
        return True


def write_mark(cursor: Cursor, mark: OwnershipRecord) -> None:
    """Store a mark as the comment on its table's SRID constraint."""
    execute(
        cursor,
        "COMMENT ON CONSTRAINT {} ON {} IS {}",
        sql.Identifier(CONSTRAINT),
        sql.Identifier(*mark.table),
        sql.Literal(json.dumps(asdict(mark))),
    )
