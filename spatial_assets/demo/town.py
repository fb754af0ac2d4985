"""Fenwick, a town that does not exist, in the English Midlands where OSGB36 can mislead."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import shapely
from geopandas import GeoDataFrame

GRID = "EPSG:27700"
WEST, SOUTH, SIDE = 452_000, 288_000, 6000
WARDS = ("Abbey", "Brook", "Castle", "Dale", "Elm", "Ford", "Glebe", "Heath", "Ings")
_DRIVERS = {".kml": "KML", ".sqlite": "SQLite"}  # these suffixes have several drivers

CONFIG = """\
# The demo town. Each publisher uses a different format and CRS.
layers:
  wards:
    source: incoming/wards.zip
    source_group: council
    exports: [gpkg]
  streets:
    source: incoming/streets.gpkg
    source_group: council
  stations:
    source: incoming/stations.geojson
    source_group: bike_hire
    extent: [-1.3, 52.45, -1.1, 52.56]
  clinics:
    source: incoming/clinics.fgb
    source_group: health_board

  stations_by_ward: {join: {left: stations, right: wards}}
  clinics_by_ward: {join: {left: clinics, right: wards}}
  clinic_access: {nearest: {left: clinics_by_ward, right: streets}}
  ward_sizes: {measure: wards}
  map: {tiles: [clinics_by_ward, wards]}
"""
NEW_LAYER = "  schools: {source: incoming/schools.gpkg}\n"


def _scatter(count: int, seed: int) -> np.ndarray:
    """Return `count` random places in the town, as rows of x and y. A seed repeats its places."""
    return np.random.default_rng(seed).uniform(0.03, 0.97, (count, 2)) * SIDE + (WEST, SOUTH)


def wards() -> GeoDataFrame:
    """Return nine polygons that cover the town, in the British National Grid."""
    limits = shapely.box(WEST, SOUTH, WEST + SIDE, SOUTH + SIDE)
    cells = shapely.voronoi_polygons(shapely.multipoints(_scatter(len(WARDS), 1)), extend_to=limits)
    shapes = shapely.segmentize(shapely.intersection(shapely.get_parts(cells), limits), 500)
    return GeoDataFrame({"ward": WARDS}, geometry=shapes, crs=GRID)


def streets() -> GeoDataFrame:
    """Return a network of straight streets, in the British National Grid."""
    edges = shapely.delaunay_triangles(shapely.multipoints(_scatter(40, 2)), only_edges=True)
    lines = [line for line in shapely.get_parts(edges) if line.length < 1400]
    return GeoDataFrame(
        {"street": [f"Street {n + 1}" for n in range(len(lines))]}, geometry=lines, crs=GRID
    )


def stations(count: int = 120) -> GeoDataFrame:
    """Return bike hire stations, in the British National Grid. A greater `count` adds to them."""
    columns = {"station": np.arange(1, count + 1), "docks": 10 + np.arange(count) % 20}
    return GeoDataFrame(columns, geometry=shapely.points(_scatter(count, 3)), crs=GRID)


def clinics() -> GeoDataFrame:
    """Return 30 clinics as points, in the British National Grid."""
    return GeoDataFrame(
        {"clinic": np.arange(1, 31)}, geometry=shapely.points(_scatter(30, 4)), crs=GRID
    )


def schools() -> GeoDataFrame:
    """Return 24 schools as points, in the British National Grid.

    They also have columns of longitude and latitude, as registers often do.
    """
    layer = GeoDataFrame(
        {"school": np.arange(1, 25)}, geometry=shapely.points(_scatter(24, 5)), crs=GRID
    )
    degrees = layer.geometry.to_crs(4326)
    return layer.assign(longitude=degrees.x.round(6), latitude=degrees.y.round(6))


def mislabelled(layer: GeoDataFrame, really: str | int, label: str | int = 4326) -> GeoDataFrame:
    """Return the layer with its coordinates in the CRS `really`, but declared to be in `label`."""
    return layer.to_crs(really).set_crs(label, allow_override=True)


def deliver(layer: GeoDataFrame, path: Path) -> Path:
    """Write the layer to `path` in the format that its suffix names, and return the path.

    As a careful publisher would, this writes the file elsewhere and then moves it into place. A
    `.zip` holds a Shapefile.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as scratch:
        folder = Path(scratch, "parts")
        folder.mkdir()
        if path.suffix == ".zip":
            layer.to_file(folder / f"{path.stem}.shp")
            Path(shutil.make_archive(str(folder), "zip", folder)).replace(path)
            return path
        if path.suffix == ".parquet":
            layer.to_parquet(folder / path.name)
        else:
            layer.to_file(folder / path.name, driver=_DRIVERS.get(path.suffix))
        for part in folder.iterdir():
            part.replace(path.with_name(part.name))
    return path


def create_project(folder: Path) -> Path:
    """Write the demo project and its first deliveries, and return the path of its `layers.yaml`.

    The clinics are in OSGB36 but labelled as WGS 84, so they lie about 110 m out, which no check
    notices.
    """
    incoming = folder / "incoming"
    deliver(wards(), incoming / "wards.zip")
    deliver(streets().to_crs(3857), incoming / "streets.gpkg")
    deliver(stations().to_crs(4326), incoming / "stations.geojson")
    deliver(mislabelled(clinics(), really=4277), incoming / "clinics.fgb")
    (folder / "layers.yaml").write_text(CONFIG)
    return folder / "layers.yaml"
