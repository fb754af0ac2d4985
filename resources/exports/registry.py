"""The kinds of export, by their names in `exports:`."""

from resources.exports.base import Export
from resources.exports.files import CSV, FlatGeobuf, GeoJSON, GeoPackage, Shapefile
from resources.exports.postgis import PostgisTable

EXPORTS: dict[str, type[Export]] = {
    "gpkg": GeoPackage,
    "fgb": FlatGeobuf,
    "shp": Shapefile,
    "geojson": GeoJSON,
    "csv": CSV,
    "postgis": PostgisTable,
}
