"""Write PMTiles whose deepest zoom holds every feature, and read them back to prove it.

GDAL thins any tile past a limit that holds for all zooms. So the deepest zoom is cut with no limit
and the others with the usual one, and the two meet in MBTiles, which is SQLite. It also drops
what rounds to nothing, so those features are cut again as stand-ins.
"""

import gzip
import json
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from checks.crs.interpretation import WGS84
from checks.geometry.arrays import Mask
from checks.geometry.wkb import Shapes
from resources import gdal
from resources.errors import ServiceError
from resources.formats import geoparquet
from resources.formats.features import GEOMETRY
from resources.formats.mercator import EDGE_DEGREES, TILE_BYTES
from resources.formats.stand_ins import stand_ins
from resources.formats.tile_contents import feature_ids, tiles_at
from resources.formats.writers.ogr import write_layer

_NO_LIMIT = 2**31 - 1


@dataclass(frozen=True)
class TileInput:
    file: Path
    """GeoParquet."""
    located: Mask
    """Which of its rows have a geometry."""


@dataclass(frozen=True)
class Tiling:
    """What became of each input's rows at the deepest zoom."""

    stood_in: Mapping[str, Mask]
    lost: Mapping[str, Mask]
    largest_bytes: int


def write_tiles(inputs: Mapping[str, TileInput], path: Path, zooms: range) -> Tiling:
    """One tile layer for each input. A feature's id is its row number, from 1."""
    zoom = zooms[-1]
    with TemporaryDirectory(dir=path.parent) as folder:
        staged, tiles = Path(folder, "staged.gpkg"), Path(folder, f"{path.stem}.mbtiles")
        _stage(inputs, {}, zoom, staged)
        _cut(staged, tiles, zooms[-1:], thin=False)
        with _opened(tiles) as database:
            rows = database.execute("SELECT tile_data FROM tiles")
            stood_in = _lacking(inputs, (tile for (tile,) in rows))
        if any(map(np.any, stood_in.values())):
            _stage(inputs, stood_in, zoom, staged)
            _cut(staged, tiles, zooms[-1:], thin=False)
        if not (largest := _largest_bytes(tiles)):
            _write_blank(tiles, inputs, zooms[0])
        elif zooms[:-1]:
            shallow = Path(folder, "shallow.zooms.mbtiles")
            _cut(staged, shallow, zooms[:-1], thin=True)
            _merge(shallow, tiles, zooms[0])
        gdal.translate(tiles, path, ["-f", "PMTiles"])  # which copies the tiles as they are
    return Tiling(stood_in, _lacking(inputs, tiles_at(path, zoom)), largest)


def _stage(
    inputs: Mapping[str, TileInput], replaced: Mapping[str, Mask], zoom: int, path: Path
) -> None:
    path.unlink(missing_ok=True)
    for name, layer in inputs.items():
        with geoparquet.read(layer.file) as features:
            features.crs = WGS84
            if name in replaced:
                features.batches = _with_stand_ins(features.batches, replaced[name], zoom)
            write_layer(features, path, name, indexed=False)


def _with_stand_ins(
    batches: Iterator[pa.RecordBatch], replaced: Mask, zoom: int
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        rows, replaced = np.flatnonzero(replaced[: len(batch)]), replaced[len(batch) :]
        if len(rows):
            shapes = Shapes.scan(batch[GEOMETRY])
            wkb = shapes.replaced(rows, stand_ins(shapes.take(rows), zoom)).column()
            batch = batch.set_column(batch.num_columns - 1, GEOMETRY, wkb)
        yield batch


def _cut(staged: Path, tiles: Path, zooms: range, *, thin: bool) -> None:
    tiles.unlink(missing_ok=True)
    options = [f"MINZOOM={zooms[0]}", f"MAXZOOM={zooms[-1]}"]
    if thin:
        options += [f"MAX_SIZE={TILE_BYTES}"]
    else:
        options += [f"MAX_SIZE={_NO_LIMIT}", f"MAX_FEATURES={_NO_LIMIT}"]
    # A feature that reaches a pole would not transform.
    clip = ["-clipsrc", "-180", f"{-EDGE_DEGREES}", "180", f"{EDGE_DEGREES}"]
    creation = [word for option in options for word in ("-dsco", option)]
    gdal.translate(staged, tiles, ["-f", "MBTiles", "-preserve_fid", *clip, *creation])


def _lacking(inputs: Mapping[str, TileInput], tiles: Iterable[bytes]) -> dict[str, Mask]:
    """The rows with a geometry that are in none of the tiles."""
    lacking = {name: layer.located.copy() for name, layer in inputs.items()}
    for tile in tiles:
        for name, ids in feature_ids(tile):
            lacking[name][np.array(ids, np.int64) - 1] = False
    return lacking


@contextmanager
def _opened(tiles: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(tiles)) as database, database:
            yield database
    except sqlite3.Error as error:
        raise ServiceError(f"The tiles could not be written: {error}") from None


def _largest_bytes(tiles: Path) -> int:
    with _opened(tiles) as database:
        (largest,) = database.execute("SELECT max(length(tile_data)) FROM tiles").fetchone()
    return int(largest or 0)


def _merge(shallow: Path, deepest: Path, min_zoom: int) -> None:
    with _opened(deepest) as database:
        database.execute("ATTACH ? AS shallow", [str(shallow)])
        database.execute("INSERT INTO tiles SELECT * FROM shallow.tiles")
        (text,) = database.execute("SELECT value FROM metadata WHERE name = 'json'").fetchone()
        described = json.loads(text)
        for layer in described["vector_layers"]:
            layer["minzoom"] = min_zoom
        changes = [(min_zoom, "minzoom"), (json.dumps(described), "json")]
        database.executemany("UPDATE metadata SET value = ? WHERE name = ?", changes)


def _write_blank(tiles: Path, layers: Collection[str], zoom: int) -> None:
    """One tile with nothing in it, since PMTiles allows no empty directory."""
    metadata = {
        "name": tiles.stem,
        "format": "pbf",
        "minzoom": zoom,
        "maxzoom": zoom,
        "bounds": f"-180,{-EDGE_DEGREES},180,{EDGE_DEGREES}",
        "center": f"0,0,{zoom}",
        "json": json.dumps({"vector_layers": [{"id": name, "fields": {}} for name in layers]}),
    }
    tiles.unlink()
    with _opened(tiles) as database:
        database.execute("CREATE TABLE metadata (name TEXT, value TEXT)")
        database.executemany("INSERT INTO metadata VALUES (?, ?)", metadata.items())
        database.execute("CREATE TABLE tiles (zoom_level, tile_column, tile_row, tile_data)")
        blank = gzip.compress(b"", mtime=0)
        database.execute("INSERT INTO tiles VALUES (?, 0, 0, ?)", [zoom, blank])
