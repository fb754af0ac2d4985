"""The kinds of export, by their names in `exports`: each format that has a writer, and PostGIS."""

from spatial_assets.resources.exports.base import Export
from spatial_assets.resources.exports.files import export_kind
from spatial_assets.resources.exports.postgis.table import PostgisTable
from spatial_assets.resources.formats.registry import FORMATS

EXPORTS: dict[str, type[Export]] = {
    **{each.writer.name: export_kind(each.writer) for each in FORMATS if each.writer},
    "postgis": PostgisTable,
}
