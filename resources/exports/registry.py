"""The kinds of export, by their names in `exports:`."""

from spatial_assets.resources.exports.base import Export
from spatial_assets.resources.exports.files import CSV, FlatGeobuf, GeoJSON, GeoPackage, Shapefile
from spatial_assets.resources.exports.postgis.table import PostgisTable

EXPORTS: dict[str, type[Export]] = {
    "gpkg": GeoPackage,
    "fgb": FlatGeobuf,
    "shp": Shapefile,
    "geojson": GeoJSON,
    "csv": CSV,
    "postgis": PostgisTable,
}
