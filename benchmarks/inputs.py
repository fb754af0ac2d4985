"""Made-up inputs in EPSG:32633, the same on every machine."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyogrio
import shapely
from pyproj import Transformer

CORNERS = np.array([(300_000, 5_000_000), (700_000, 6_000_000)])


def _shapes(rng: np.random.Generator, kind: str, count: int) -> np.ndarray:
    centres = rng.uniform(*CORNERS, (count, 2))
    if kind in ("points", "stated"):
        return shapely.points(centres)
    corners, radius = {"huge": (10_000, 2000), "zones": (48, 4500)}.get(kind, (12, 30))
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    radii = rng.uniform(0.6, 1, (count, corners))
    if kind == "huge":  # a ragged coast, and not ten thousand spikes
        radii = 0.8 + 0.15 * np.sin(angles * rng.integers(3, 40, (count, 1))) + radii / 1000
    if kind == "horseshoes":  # no centre sees their whole outline, so GEOS must judge each
        half = np.linspace(0, 1.5 * np.pi, corners // 2)
        angles = np.concatenate([half, half[::-1]])
        radii = np.repeat([1, 0.5], corners // 2) + radii / 10
    spokes = radius * radii[..., None] * np.column_stack([np.cos(angles), np.sin(angles)])
    return shapely.polygons(centres[:, None] + spokes)


def _parcels(ids: np.ndarray) -> np.ndarray:
    """Cells of a wavy lattice, a thousand wide. Each shares its 12 vertices with neighbours."""
    ring = [(x, 0) for x in range(3)] + [(3, y) for y in range(3)]
    ring += [(3 - x, 3 - y) for x, y in ring]
    nodes = 3 * np.column_stack(np.divmod(ids, 1000))[:, None] + np.array(ring)
    wobble = np.sin(nodes @ np.array([[12.9898, 39.346], [78.233, 11.135]]))
    return shapely.polygons(CORNERS[0] + 10 * nodes + 2 * wobble)


def geopackage(folder: Path, kind: str, count: int, *, edited: bool = False) -> Path:
    """With two attributes. An `edited` one has a hundredth of the features replaced.

    `stated` points have their longitude and latitude too.
    """
    path = folder / f"{kind}-{count}{'-edited' * edited}.gpkg"
    schema = pa.schema([("id", pa.int64()), ("name", pa.string()), ("geom", pa.binary())])
    if kind == "stated":
        schema = schema.append(pa.field("lon", pa.float64())).append(pa.field("lat", pa.float64()))
    to_degrees = Transformer.from_crs(32633, 4326, always_xy=True).transform
    rng, edits = np.random.default_rng(count), np.random.default_rng(1)

    def batches() -> Iterator[pa.RecordBatch]:
        step = 100 if kind == "huge" else 100_000
        for start in range(0, count, step):
            ids = np.arange(start, min(start + step, count))
            shapes = _parcels(ids) if kind == "parcels" else _shapes(rng, kind, len(ids))
            if edited:
                shapes[::100] = _shapes(edits, kind, len(shapes[::100]))
            names = np.char.add("parcel ", ids.astype(str))
            stated = to_degrees(*shapely.get_coordinates(shapes).T) if kind == "stated" else ()
            yield pa.record_batch([ids, names, shapely.to_wkb(shapes), *stated], schema=schema)

    return saved(path, batches(), "Point" if kind in ("points", "stated") else "Polygon")


def without_geometry(source: Path) -> Path:
    """The same rows as a table. An edited file has one more, since only its shapes differ."""
    path = source.with_stem(f"{source.stem}-table")
    if not path.exists():
        partial = path.with_suffix(".partial.gpkg")
        partial.unlink(missing_ok=True)
        with pyogrio.open_arrow(source, read_geometry=False, use_pyarrow=True) as (_, rows):
            pyogrio.write_arrow(rows, partial, layer="features")
        if source.stem.endswith("-edited"):
            row = pa.table({"id": [-1], "name": ["new"]})
            pyogrio.write_arrow(row, partial, layer="features", append=True)
        partial.replace(path)
    return path


def saved(path: Path, batches: Iterator[pa.RecordBatch], kind: str, code: int = 32633) -> Path:
    """A GeoPackage, unless it is there from an earlier run."""
    if path.exists():
        return path
    partial, first = path.with_suffix(".partial.gpkg"), next(batches)
    partial.unlink(missing_ok=True)
    pyogrio.write_arrow(
        pa.RecordBatchReader.from_batches(first.schema, chain([first], batches)),
        partial,
        layer="features",
        geometry_name="geom",
        geometry_type=kind,
        crs=f"EPSG:{code}",
        layer_options={"SPATIAL_INDEX": "NO"},
    )
    return partial.replace(path)
