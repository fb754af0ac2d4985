"""Merge several PMTiles files, which hold different layers or different zooms, into one."""

import gzip
import heapq
import html
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from pmtiles.reader import MmapSource, Reader
from pmtiles.tile import Compression, TileType, zxy_to_tileid
from pmtiles.writer import write

from spatial_assets.resources.formats.pmtiles.contents import tiles_in
from spatial_assets.resources.formats.pmtiles.mercator import EDGE_DEGREES

# PMTiles gives degrees in ten millionths.
_WORLD = {"lon": 180 * 10**7, "lat": int(EDGE_DEGREES * 10**7)}


def merge(
    parts: Sequence[Path],
    path: Path,
    layers: Sequence[str],
    zooms: range,
    credit: Mapping[str, str],
) -> None:
    """Write the tiles of all the parts to one PMTiles file at `path`.

    Each of `layers` is declared in the metadata, even if it is in none of the parts.
    """
    headers, fields = [], {name: dict[str, str]() for name in layers}
    for part in parts:
        with part.open("rb") as file:
            reader = Reader(MmapSource(file))
            headers.append(reader.header())
            for layer in reader.metadata()["vector_layers"]:
                fields[layer["id"]] |= layer["fields"]

    reach = {"minzoom": zooms[0], "maxzoom": zooms[-1]}
    described = [{"id": name, "fields": fields[name], **reach} for name in layers]

    # A web map puts the attribution into its page as HTML.
    escaped = {name: html.escape(text, quote=False) for name, text in credit.items()}
    metadata = {"format": "pbf", "vector_layers": described, **escaped}

    with write(path) as writer:
        for number, tile in _merged(parts, zooms[0]):
            writer.write_tile(number, tile)
        writer.finalize(_header(headers, zooms[-1]), metadata)


def _merged(parts: Sequence[Path], min_zoom: int) -> Iterator[tuple[int, bytes]]:
    """Yield the id and the bytes of each merged tile, in order of id.

    A tile is a list of layers, so the parts' tiles for one place are simply put end to end.
    """
    numbered = (((zxy_to_tileid(*place), tile) for place, tile in tiles_in(p)) for p in parts)
    places = groupby(heapq.merge(*numbered, key=itemgetter(0)), itemgetter(0))
    tiles = ((number, _joined([tile for _, tile in group])) for number, group in places)
    first = next(tiles, None)
    # The header's zooms are those of its tiles, and PMTiles allows no empty directory.
    if first is None or first[0] >= zxy_to_tileid(min_zoom + 1, 0, 0):
        yield zxy_to_tileid(min_zoom, 0, 0), _joined([])
    if first:
        yield first
        yield from tiles


def _joined(tiles: list[bytes]) -> bytes:
    if len(tiles) == 1:
        return tiles[0]
    return gzip.compress(b"".join(map(gzip.decompress, tiles)), compresslevel=6, mtime=0)


def _header(parts: Sequence[dict[str, Any]], zoom: int) -> dict[str, Any]:
    header = {"tile_type": TileType.MVT, "tile_compression": Compression.GZIP, "center_zoom": zoom}
    for axis, edge in _WORLD.items():
        low = min((part[f"min_{axis}_e7"] for part in parts), default=-edge)
        high = max((part[f"max_{axis}_e7"] for part in parts), default=edge)
        header |= {f"min_{axis}_e7": low, f"max_{axis}_e7": high}
        header[f"center_{axis}_e7"] = (low + high) // 2
    return header
