"""Write PMTiles whose deepest zoom holds every feature, and read them back to prove it.

The tiler takes one layer, with one limit on a tile's size. So each input is cut twice, at the
deepest zoom with no limit and at the others with one, and the results are merged. It drops what
rounds to nothing, so those features are cut again as stand-ins.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
import pyarrow as pa
import shapely
import tylertoo

from spatial_assets.geo.geometry.arrays import Mask
from spatial_assets.geo.geometry.wkb import LINE, POINT, Shapes
from spatial_assets.geo.proj.interpretation import WGS84
from spatial_assets.resources.errors import ServiceError
from spatial_assets.resources.formats.artifacts.writer import write_columns
from spatial_assets.resources.formats.core.batches import MOST_BATCH_ROWS
from spatial_assets.resources.formats.core.features import free_name
from spatial_assets.resources.formats.geoparquet import geoparquet
from spatial_assets.resources.formats.pmtiles import mercator
from spatial_assets.resources.formats.pmtiles.contents import feature_ids, tiles_in
from spatial_assets.resources.formats.pmtiles.mercator import TILE_BYTES, TILE_UNITS
from spatial_assets.resources.formats.pmtiles.merging import merge
from spatial_assets.resources.formats.writing.text import as_text
from spatial_assets.resources.formats.writing.values import plain

# The tiler measures a tile before it is compressed, which takes off at least this much.
_RAW_TILE_BYTES = 1.6 * TILE_BYTES
# How much of a file is shuffled in memory at a time.
_SHUFFLED_BYTES = 16 * 2**20


def stand_ins(shapes: Shapes, zoom: int) -> Shapes:
    """Return a shape for each feature that tiles of this zoom will not lose.

    Each has its feature's dimension and is brought within the map's edge. Lines and polygons are
    widened by a tile unit.
    """
    unit = mercator.unit(zoom)
    places = np.clip(mercator.to_square(shapes.points()), 2 * unit, 1 - 2 * unit)
    runs = np.split(places.T, shapes.first[1:])
    step = np.array([unit, 0])

    geometries = np.full(len(shapes), None)
    for own in np.split(np.arange(len(runs)), shapes.leading[1:]):
        role = shapes.role[own].max()
        if role == POINT:
            shape = shapely.multipoints([runs[run][0] for run in own])
        elif role == LINE:
            shape = shapely.MultiLineString(
                [[runs[run][0] - step, *runs[run], runs[run][-1] + step] for run in own]
            )
        else:  # the polygon has no inside to speak of, so its outline serves
            outline = shapely.MultiLineString([[runs[run][0], *runs[run]] for run in own])
            shape = shapely.buffer(outline, unit, quad_segs=2)
        geometries[shapes.owner[own[0]]] = shape

    result = Shapes.of(geometries)
    return result.moved(mercator.from_square(result.points()))


@dataclass(frozen=True)
class TileInput:
    """The rows that make one layer of the tiles."""

    file: Path
    """The rows, as GeoParquet in WGS 84."""
    located: Mask
    """Which rows have a geometry."""
    undrawable: Mask
    """Which rows are known to need a stand-in."""


@dataclass(frozen=True)
class Tiling:
    """What became of each input's rows at the deepest zoom."""

    stood_in: Mapping[str, Mask]
    """By input, which rows were replaced by a stand-in."""
    lost: Mapping[str, Mask]
    """By input, which rows have a geometry but are in no tile."""
    largest_bytes: int
    """The compressed size of the largest tile."""


def write_tiles(
    inputs: Mapping[str, TileInput], path: Path, zooms: range, credit: Mapping[str, str]
) -> Tiling:
    """Write a PMTiles file with one tile layer for each input, and report on its deepest zoom.

    A feature's id is its row number, from 1.
    """
    stood_in = {name: layer.undrawable.copy() for name, layer in inputs.items()}
    filled = {name: layer for name, layer in inputs.items() if layer.located.any()}
    total, cuts = sum(layer.file.stat().st_size for layer in filled.values()), []
    with TemporaryDirectory(dir=path.parent) as folder:
        for name, layer in filled.items():
            staged = _Staged.of(name, layer, stood_in[name], zooms[-1], Path(folder))
            deepest = staged.whole(zooms[-1])
            if (lacking := _lacking({name: layer}, deepest, zooms[-1])[name]).any():
                stood_in[name] |= lacking
                staged = _Staged.of(name, layer, stood_in[name], zooms[-1], Path(folder))
                deepest = staged.whole(zooms[-1])

            cuts.append(deepest)
            if zooms[:-1]:
                # The layers share a tile by their sizes, and a small one is not squeezed out.
                share = max(layer.file.stat().st_size / total, 0.5 / len(filled))
                cuts.append(staged.thinned(zooms[:-1], int(share * _RAW_TILE_BYTES)))
        merge(cuts, path, [*inputs], zooms, credit)

    largest = max((len(tile) for (z, _, _), tile in tiles_in(path) if z == zooms[-1]), default=0)
    return Tiling(stood_in, _lacking(inputs, path, zooms[-1]), largest)


@dataclass(frozen=True)
class _Staged:
    """An input's rows that have a geometry, as the tiler takes them."""

    name: str
    file: Path
    id_column: str

    @classmethod
    def of(cls, name: str, layer: TileInput, replaced: Mask, zoom: int, folder: Path) -> "_Staged":
        """Stage an input in `folder`, with row numbers, and stand-ins for the `replaced` rows."""
        with geoparquet.read(layer.file) as features:
            id_column = free_name("row_number", features.attributes.names)
            fields = [(f.name, _for_tiles(pa.nulls(0, f.type)).type) for f in features.attributes]
            schema = pa.schema([*fields, (id_column, pa.int64())])
            file = Path(mkdtemp(dir=folder), "staged.parquet")
            write_columns(file, schema, _rows(features.batches, layer, replaced, zoom), WGS84)
        return cls(name, file, id_column)

    def whole(self, zoom: int) -> Path:
        """Cut the tiles of one zoom with no limit on their size, and return their file."""
        return self._cut(range(zoom, zoom + 1), None)[0]

    def thinned(self, zooms: range, most_bytes: int) -> Path:
        """Cut the tiles of these zooms with a limit of `most_bytes`, and return their file.

        Rows are drawn in their order, unless a tile is full. Then they are shuffled and cut again,
        since a full tile keeps the earliest of similar features, which often lie in one corner.
        """
        tiles, is_any_full = self._cut(zooms, most_bytes)
        if not is_any_full:
            return tiles
        file = self.file.with_name("shuffled.parquet")
        with geoparquet.read(self.file) as features:
            write_columns(file, features.attributes, _shuffled_rows(self.file), WGS84)
        return replace(self, file=file)._cut(zooms, most_bytes)[0]

    def _cut(self, zooms: range, most_bytes: int | None) -> tuple[Path, bool]:
        """Run the tiler, and return the file of tiles and whether any tile was full."""
        folder = Path(mkdtemp(dir=self.file.parent))
        levels, tiles = folder / "levels.parquet", folder / "tiles.pmtiles"
        try:
            # Until a tile is full, it loses only what a tile unit cannot show.
            tylertoo.overview(
                str(self.file),
                str(levels),
                min_zoom=zooms[0],
                max_zoom=zooms[-1],
                gsd_base=TILE_UNITS,
                point_thinning=1,
                line_visibility=1,
                polygon_visibility=1,
                collapse_square=True,  # or a layer of small shapes would vanish from afar
                density_drop=False,
                coalesce_lines=False,
                no_auto_rank=True,
                profile="bounded",
                spill_dir=folder,
            )

            report = tylertoo.export_pmtiles(
                str(levels),
                str(tiles),
                layer_name=self.name,
                extent=TILE_UNITS,
                tile_size_limit=most_bytes,
                simple_clip_fastpath=False,  # with it, the same input gives other bytes
                feature_id=self.id_column,
                spill_dir=folder,
            )
        except (ValueError, RuntimeError, MemoryError) as error:
            raise ServiceError(f"The tiles of {self.name} could not be cut: {error}") from None

        levels.unlink()
        return tiles, report["oversized_tiles"] > 0


def _rows(
    batches: Iterator[pa.RecordBatch], layer: TileInput, replaced: Mask, zoom: int
) -> Iterator[list[pa.Array]]:
    start = 0
    for batch in batches:
        *attributes, wkb = batch.columns
        window = slice(start, start + len(batch))
        if len(rows := np.flatnonzero(replaced[window])):
            shapes = Shapes.scan(wkb)
            wkb = shapes.replaced(rows, stand_ins(shapes.take(rows), zoom)).column()
        numbers = pa.array(np.arange(window.start, window.stop) + 1)
        columns = [*map(_for_tiles, attributes), numbers, wkb]
        yield [column.filter(layer.located[window]) for column in columns]
        start = window.stop


def _shuffled_rows(file: Path) -> Iterator[list[pa.Array]]:
    """Yield a file's rows in a random order that is always the same, a share in each pass."""
    passes, order = file.stat().st_size // _SHUFFLED_BYTES + 1, np.random.default_rng(0)
    for number in range(passes):
        lots = np.random.default_rng(1)  # each pass draws the same lots
        with geoparquet.read(file) as features:
            drawn = [
                b.filter(lots.integers(passes, size=len(b)) == number) for b in features.batches
            ]
        rows = pa.Table.from_batches(drawn)
        for batch in rows.take(order.permutation(len(rows))).to_batches(MOST_BATCH_ROWS):
            yield batch.columns


def _for_tiles(values: pa.Array) -> pa.Array:
    """Return the values in a type that a tile holds: numbers, booleans or text."""
    values = plain(values, _ignore)
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean
    is_held = any(test(values.type) for test in tests) and values.type != pa.uint64()
    return values if is_held else as_text(values, _ignore)


def _ignore(_note: str) -> None:
    """Discard a note, since the manual says how tiles spell such values."""


def _lacking(inputs: Mapping[str, TileInput], tiles: Path, zoom: int) -> dict[str, Mask]:
    """Return, by input, which rows have a geometry but are in no tile of this zoom."""
    lacking = {name: layer.located.copy() for name, layer in inputs.items()}
    for tile in (tile for (z, _, _), tile in tiles_in(tiles) if z == zoom):
        for name, ids in feature_ids(tile):
            lacking[name][np.array(ids, np.int64) - 1] = False
    return lacking
