"""Exported tables, as the tests name them and look at them."""

import tempfile
from functools import cache

from spatial_assets.resources.exports.base import ExportSettings
from spatial_assets.resources.exports.postgis.table import PostgisTable
from spatial_assets.resources.ledger.ledger import Ledger
from spatial_assets.resources.ledger.tables import Publication
from tests.support.postgres import query

_FOLDER = tempfile.TemporaryDirectory()


@cache
def _ledger():
    """The owner of all these tables. An earlier release published version v0 of places from it."""
    ledger = Ledger(f"sqlite:///{_FOLDER.name}/ledger.db")
    with ledger.write() as records:
        records.add(Publication(layer="places", version="v0"))
    return ledger


def postgis_table(url, layer="places", **settings):
    return PostgisTable(layer, None, ExportSettings(url, **settings), _ledger())


def types_of(url, table="places"):
    columns = "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute"
    mine = "WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
    return dict(query(url, f"{columns} {mine}", [table]))
