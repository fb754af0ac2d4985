"""Our line of an exported table's comment, by which its readers learn of a recall."""

from collections.abc import Callable
from dataclasses import replace

from psycopg2 import sql

from spatial_assets.resources.exports.postgis.destination import Destination
from spatial_assets.resources.exports.postgis.ownership import find_table, own_mark, write_mark
from spatial_assets.resources.ledger.owners import Owner
from spatial_assets.resources.postgis.session import Cursor, execute, waiting_for, writing

_PREFIX = "spatial-assets: "


def announce(
    url: str, destination: Destination, owner: Owner, describe: Callable[[str], str]
) -> None:
    """Bring our line of a table's comment up to date, if the table is ours.

    It waits for an export that is under way, and so has the last word.
    """
    with writing(url) as cursor:
        mark = own_mark(cursor, destination, owner, to_write=True)
        if mark is None:
            return
        write_line(cursor, mark.table, describe(mark.version))
        if mark.owner != owner.id:  # an earlier release wrote it, or the ledger before a `move`
            write_mark(cursor, replace(mark, owner=owner.id))


def abandon(url: str, destination: Destination, owner: Owner) -> None:
    """Say in a table's comment and in its mark that the layer has stopped updating it."""
    with writing(url) as cursor:
        mark = own_mark(cursor, destination, owner, to_write=True)
        # The layer may still write this table, under another spelling of its name.
        if mark and mark.target == destination.target:
            ours = (line for line in _lines(cursor, mark.table) if line.startswith(_PREFIX))
            last = next(ours, f"version {mark.version}").removeprefix(_PREFIX)
            warning = "This table is no longer updated, and recalls do not reach it."
            write_line(cursor, mark.table, f"{warning} At its last update: {last}")
            write_mark(cursor, replace(mark, is_abandoned=True, owner=owner.id))


def write_line(cursor: Cursor, place: list[str], text: str) -> None:
    """Put our line first in a table's comment, in place of our earlier one. Users' lines stay."""
    ours, table = _PREFIX + " ".join(text.splitlines()), sql.Identifier(*place)
    if _lines(cursor, place)[:1] == [ours]:
        return
    # This is the lock that COMMENT takes. It waits for a user's own COMMENT, and for no reader.
    with waiting_for(place):
        execute(cursor, "LOCK ONLY {} IN SHARE UPDATE EXCLUSIVE MODE", table)
    theirs = [line for line in _lines(cursor, place) if not line.startswith(_PREFIX)]
    execute(cursor, "COMMENT ON TABLE {} IS {}", table, sql.Literal("\n".join([ours, *theirs])))


def _lines(cursor: Cursor, place: list[str]) -> list[str]:
    cursor.execute("SELECT obj_description(%s, 'pg_class')", [find_table(cursor, place)])
    (comment,) = cursor.fetchone()
    return comment.split("\n") if comment else []
