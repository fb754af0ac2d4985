"""Which features vector tiles hold.

GDAL's reader would not do: it skips tiles over 10 MB, and takes a column `mvt_id` for the ids.
"""

import gzip
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from pmtiles.reader import all_tiles

# Field numbers in vector_tile.proto
_TILE_LAYERS, _LAYER_NAME, _LAYER_FEATURES, _FEATURE_ID = 3, 1, 2, 1


def tiles_in(path: Path) -> Iterator[tuple[tuple[int, int, int], bytes]]:
    """Yield each tile of a PMTiles file in the file's order, as ((zoom, column, row), bytes)."""
    with path.open("rb") as file:

        def read(offset: int, length: int) -> bytes:
            file.seek(offset)
            return file.read(length)

        yield from all_tiles(read)


def feature_ids(tile: bytes) -> Iterator[tuple[str, list[int]]]:
    """Yield the name and the feature ids of each layer in a gzipped tile."""
    for layer in _values(gzip.decompress(tile), _TILE_LAYERS):
        (name,) = _values(layer, _LAYER_NAME)
        features = _values(layer, _LAYER_FEATURES)
        yield name.decode(), [id_ for feature in features for id_ in _values(feature, _FEATURE_ID)]


def _values(message: bytes, number: int) -> list[Any]:
    """Return the values of the field `number` in a protobuf message.

    The message is parsed with no schema, so all its fields are unknown ones.
    """
    fields = UnknownFieldSet(Empty.FromString(message))
    return [field.data for field in fields if field.field_number == number]
