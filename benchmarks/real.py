"""Jobs on real outlines, repeated until they are large. SPATIAL_ASSETS_SHARED has the layers."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import geopandas
import numpy as np
import pyarrow as pa
import shapely

from benchmarks.bench import Bench
from benchmarks.inputs import CORNERS, saved
from benchmarks.timing import race

BLOCKS = "denver_blocks.zip"
LAYERS = (
    BLOCKS,
    "ny8_tracts.gpkg",
    "london_boroughs.zip",
    "tasmania_units.gpkg",
    "finland_municipalities.gpkg",
)
TOWN_M = 8000


def _layer(name: str) -> geopandas.GeoDataFrame:
    if not (folder := os.environ.get("SPATIAL_ASSETS_SHARED")):
        raise SystemExit("SPATIAL_ASSETS_SHARED does not name the folder of real layers.")
    return geopandas.read_file(Path(folder, "data", name))


def _town_sized(name: str) -> geopandas.GeoSeries:
    shapes = _layer(name).force_2d()
    west, south, east, north = shapes.total_bounds
    factor = TOWN_M / max(east - west, north - south)
    shapes = shapes.translate(-west, -south).scale(factor, factor, origin=(0, 0))
    return shapes[shapes.is_valid]


def _numbered(parts: Iterator[np.ndarray]) -> Iterator[pa.RecordBatch]:
    start = 0
    for shapes in parts:
        ids = np.arange(start, start + len(shapes))
        columns = [ids, np.where(ids % 3, "farm", "wood"), shapely.to_wkb(shapes)]
        yield pa.record_batch(columns, ["id", "name", "geom"])
        start += len(shapes)


def real(bench: Bench) -> None:
    """Five layers of blocks, tracts and municipalities, copied to 40 million vertices."""
    town = np.concatenate([_town_sized(name).to_numpy() for name in LAYERS])
    copies = max(int(40e6 * bench.scale) // shapely.get_num_coordinates(town).sum(), 1)
    places = np.random.default_rng(0).uniform(*CORNERS, (copies, 2))
    towns = (shapely.transform(town, partial(np.add, place)) for place in places)
    source = saved(bench.inputs / f"real-{copies * len(town)}.gpkg", _numbered(towns), "Unknown")
    bench.convert(source, "sedonadb", "duckdb")


def real_join(bench: Bench) -> None:
    """Ten million points at random, and the census blocks of Denver."""
    blocks, rng = _layer(BLOCKS).to_crs(4326).geometry, np.random.default_rng(0)
    corners, count = blocks.total_bounds.reshape(2, 2), max(int(100 * bench.scale), 1)
    points = (shapely.points(rng.uniform(*corners, (100_000, 2))) for _ in range(count))
    parts = {"points": points, "zones": iter([blocks.to_numpy()])}
    sources = {
        name: saved(bench.inputs / f"denver-{name}-{count}.gpkg", _numbered(each), "Unknown", 4326)
        for name, each in parts.items()
    }
    bench.join(sources, "sedonadb")


def tiles(bench: Bench) -> None:
    """A hundred copies of those blocks, side by side, with their 51 columns."""
    blocks, side = _layer(BLOCKS).to_crs(32613), max(round(10 * bench.scale**0.5), 1)
    width, height = np.ptp(blocks.total_bounds.reshape(2, 2), axis=0)
    columns = pa.RecordBatch.from_pandas(blocks.drop(columns="geometry"))
    copies = (blocks.translate(x * width, y * height) for x, y in np.ndindex(side, side))
    batches = (columns.append_column("geom", pa.array(each.to_wkb())) for each in copies)
    source = saved(bench.inputs / f"blocks-{side**2}.gpkg", batches, "Unknown", 32613)
    ours = bench.build({"blocks": source}, {"tiles": ["blocks"]})
    race(f"tiles, {source.stem}", {"spatial-assets": ours}, bench.rounds)
