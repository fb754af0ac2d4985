"""Tell from an artifact's own structure whether it is all there."""

import struct
from pathlib import Path

from spatial_assets.resources.errors import DeliveryError
from spatial_assets.resources.formats.geoparquet import geoparquet

# In a PMTiles header: where the tiles start, and their length. They come last in the file.
_TILE_DATA = struct.Struct("<56xQQ")


def is_complete(artifact: Path, features: int) -> bool:
    """Whether a PMTiles file is as long as its header says, or GeoParquet has `features` rows."""
    try:
        if artifact.suffix == ".pmtiles":
            with artifact.open("rb") as file:
                return bool(
                    sum(_TILE_DATA.unpack(file.read(_TILE_DATA.size))) == artifact.stat().st_size
                )
        with geoparquet.read(artifact) as content:
            return sum(map(len, content.batches)) == features
    except (DeliveryError, struct.error):
        return False
