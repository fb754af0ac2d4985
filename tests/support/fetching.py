"""Take a source's delivery and read it, without the gate."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import geopandas as gpd
import pyarrow as pa
import shapely

from spatial_assets.layers.source import SourceLayer
from spatial_assets.resources.formats.reading import open_features


class Fetched(NamedTuple):
    frame: gpd.GeoDataFrame
    schema: pa.Schema
    content_hash: str


def fetch(address, **settings):
    layer = SourceLayer(source=address, **settings)
    with tempfile.TemporaryDirectory() as name:
        snapshot = layer.open_source(Path(name)).snapshot(Path(name, "snapshot"))
        with open_features(snapshot.path, layer.reading) as features:
            schema = features.attributes.append(pa.field("geometry", pa.binary()))
            batches = [batch.cast(schema) for batch in features.batches]
    table = pa.Table.from_batches(batches, schema).to_pandas()
    assert features.stated_count in (None, len(table))
    shapes = shapely.from_wkb(table.pop("geometry"))
    frame = gpd.GeoDataFrame(table, geometry=shapes, crs=features.crs)
    return Fetched(frame, features.attributes, snapshot.content_hash)


def rows_of(frame, columns):
    """In an order of their own, with geometry to a tenth of a metre or so."""
    places = frame.geometry.to_crs(4326).normalize().to_wkt(rounding_precision=6)
    return sorted(zip(*(frame[name].tolist() for name in columns), places.fillna(""), strict=True))
