"""Write an extract as GeoJSON, by RFC 7946."""

import json
from pathlib import Path

from pyproj import CRS

from spatial_assets.geo.geometry.wkb import Shapes
from spatial_assets.geo.proj.interpretation import WGS84
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.formats.artifacts.extract import Adjustments, Extract
from spatial_assets.resources.formats.core.features import GEOMETRY
from spatial_assets.resources.formats.writing.disk import write_failures
from spatial_assets.resources.formats.writing.geometry_text import as_geojson
from spatial_assets.resources.formats.writing.notes import Notes
from spatial_assets.resources.formats.writing.parts import note_empty_features
from spatial_assets.resources.formats.writing.text import as_bytes, as_json, concat, json_objects


def write_geojson(extract: Extract, path: Path, layer: str) -> Adjustments:
    """Write an extract to a GeoJSON file, and return what had to be adjusted.

    An extract that is not in WGS 84 is a `ConfigError`.
    """
    if not CRS.from_user_input(extract.crs).equals(WGS84, ignore_axis_order=True):
        raise ConfigError(f"GeoJSON is always in WGS 84. For {extract.crs}, use gpkg.")

    notes, separator = Notes(), b"\n"
    up_m = extract.heights.up_m if extract.heights else 1
    if up_m != 1:
        notes.add("Z was converted to metres upwards, as GeoJSON requires")

    with write_failures(path), extract.read() as features, path.open("wb") as file:
        name = json.dumps(layer)
        file.write(f'{{"type": "FeatureCollection", "name": {name}, "features": ['.encode())

        for batch in features.batches:
            shapes = Shapes.scan(batch[GEOMETRY])
            if up_m != 1:
                shapes = shapes.with_heights_scaled(up_m)
            note_empty_features(shapes, notes.add)
            properties = {
                column: as_json(batch[column], notes.about(column))
                for column in features.attributes.names
            }
            lines = concat(
                '{"type": "Feature", "properties": ',
                json_objects(properties),
                ', "geometry": ',
                as_geojson(shapes, notes.add).fill_null("null"),
                "}",
            )
            file.writelines([separator, as_bytes(lines, ",\n")])
            separator = b",\n"

        file.write(b"\n]}\n")
    return notes.adjustments()
