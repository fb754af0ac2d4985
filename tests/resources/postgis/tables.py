"""Exported tables, as the tests name them and look at them."""

from resources.exports.base import ExportSettings
from resources.exports.postgis import PostgisTable
from tests.support.postgres import query


def postgis_table(url, layer="places", **settings):
    return PostgisTable(layer, None, ExportSettings(url, **settings))


def types_of(url, table="places"):
    columns = "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute"
    mine = "WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
    return dict(query(url, f"{columns} {mine}", [table]))
