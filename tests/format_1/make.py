"""Write project.tar.xz: a project as release 0.1.0 stored it, which later releases must open.

Run this with release 0.1.0 (commit 59e1a09) installed, from outside any checkout:

    cd /tmp && path/to/0.1.0/.venv/bin/python path/to/tests/format_1/make.py

The archive's expected.json holds what that release said of the finished project:
{"status": <status --json>, "history": {<layer>: <history --json>}}.
"""

import contextlib
import json
import os
import shlex
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

import shapely
from geopandas import GeoDataFrame

from spatial_assets.demo import town

RELEASE = "0.1.0"
ARCHIVE = Path(__file__).resolve().with_name("project.tar.xz")
LEDGER = ".spatial-assets/ledger.db"
PACKED = (
    "layers.yaml",
    "analysis.py",
    "expected.json",
    "incoming",
    "published",
    ".spatial-assets/versions",
    ".spatial-assets/snapshots",
    ".spatial-assets/quarantine",
    LEDGER,
)

CONFIG = """\
settle: 0s
schedule: off
layers:
  wards:
    source: incoming/wards.zip
    crs: EPSG:27700
    extent: [-1.3, 52.45, -1.1, 52.56]
    exports: [gpkg]
  streets: {source: incoming/streets.shp}
  stations: {source: incoming/stations.geojson}
  shops: {source: incoming/shops.geojson, quarantine_up_to: 0.02}
  kiosks: {source: incoming/kiosks.geojson, quarantine_up_to: 0.1}
  schools: {source: incoming/schools.geojson}
  parks: {source: incoming/parks.geojson}
  clinics: {source: incoming/clinics.geojson}

  clinics_by_ward: {join: {left: clinics, right: wards}}
  wards_by_station: {join: {left: wards, right: stations}}
  station_streets: {nearest: {left: stations, right: streets, within_m: 200}}
  ward_sizes: {measure: wards}
  catchments: {python: "analysis:catchments", inputs: [stations]}
  map: {tiles: [stations, wards], max_zoom: 8}
"""

ANALYSIS = """\
def catchments(stations):
    grid = stations.to_crs(27700)
    return grid.set_geometry(grid.buffer(300, resolution=2))
"""


def cli(words: str, expected_status: int = 0) -> str:
    done = subprocess.run(
        [Path(sys.executable).with_name("spatial-assets"), *shlex.split(words)],
        env={"PATH": os.defpath, "LOGNAME": "operator", "DAGSTER_DISABLE_TELEMETRY": "1"},
        stdout=subprocess.PIPE,
        text=True,
    )
    if done.returncode != expected_status:
        sys.exit(f"{done.stdout}`{words}` exited with {done.returncode}, not {expected_status}.")
    return done.stdout


def deliver(layer: GeoDataFrame, name: str) -> None:
    town.deliver(layer, Path("incoming", name))


def points(column: str, count: int) -> GeoDataFrame:
    """Numbered points in degrees. A larger count adds rows and moves none."""
    return (
        town.stations(count)[["station", "geometry"]]
        .rename(columns={"station": column})
        .to_crs(4326)
    )


def misplaced(layer: GeoDataFrame, rows: int, really: int) -> GeoDataFrame:
    """The first rows are in another CRS than the label says."""
    wrong = town.mislabelled(layer, really)
    return layer.set_geometry(wrong.geometry.where(layer.index < rows, layer.geometry))


def shops_with_placeholder(count: int) -> GeoDataFrame:
    """Shop 41 is at 0, 0: above the quota among 41 shops, and within it among 60."""
    shops = points("shop", count)
    shops.loc[shops["shop"] == 41, "geometry"] = shapely.Point(0, 0)
    return shops


def build() -> None:
    Path("layers.yaml").write_text(CONFIG)
    Path("analysis.py").write_text(ANALYSIS)
    wards, stations = town.wards(), town.stations(30).to_crs(4326)
    parks = points("park", 8).assign(keeper="Council")

    # Every first delivery passes, even the clinics in the wrong datum.
    deliver(wards, "wards.zip")
    deliver(town.streets(), "streets.shp")
    deliver(stations, "stations.geojson")
    deliver(points("shop", 40), "shops.geojson")
    deliver(points("kiosk", 50), "kiosks.geojson")
    deliver(points("school", 12), "schools.geojson")
    deliver(parks, "parks.geojson")
    deliver(town.mislabelled(town.clinics(), really=4277), "clinics.geojson")
    cli("run")

    # The stations, shops and parks are rejected, and four kiosks are set aside.
    deliver(wards.assign(ward=wards["ward"].str.upper()), "wards.zip")
    deliver(misplaced(town.stations(32).to_crs(4326), rows=6, really=3857), "stations.geojson")
    deliver(shops_with_placeholder(41), "shops.geojson")
    deliver(misplaced(points("kiosk", 50), rows=4, really=4277), "kiosks.geojson")
    deliver(points("school", 9), "schools.geojson")
    deliver(parks.drop(columns="keeper"), "parks.geojson")
    cli("run", expected_status=1)

    cli("repair stations --crs EPSG:3857 --why 'Six rows are in Web Mercator'")
    cli("accept shops --why 'Shop 41 has no address yet'")
    cli("recall schools --why 'Three schools are missing'")
    cli("run", expected_status=1)

    # The accepted row passes by itself now. The clinics have no version to go back to.
    deliver(shops_with_placeholder(60), "shops.geojson")
    cli("recall clinics --why 'OSGB36 labelled as WGS 84'")
    cli("run", expected_status=1)


def contents() -> tuple[list[str], dict[Path, bytes]]:
    with contextlib.closing(sqlite3.connect(LEDGER)) as ledger:
        rows = list(ledger.iterdump())
    files = (file for name in PACKED for file in Path(name).rglob("*") if file.is_file())
    return rows, {file: file.read_bytes() for file in files}


def confirm_at_rest() -> None:
    before = contents()
    cli("run", expected_status=1)
    if contents() != before:
        sys.exit("A further run changed the project.")


def write_expected() -> None:
    status = json.loads(cli("status --json", expected_status=1))
    history = {name: json.loads(cli(f"history {name} --json")) for name in status["layers"]}
    Path("expected.json").write_text(json.dumps({"status": status, "history": history}, indent=1))


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def pack() -> None:
    with contextlib.closing(sqlite3.connect(LEDGER)) as ledger:
        ledger.execute("VACUUM")
        ledger.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for name in PACKED:
            archive.add(name, filter=without_owner)


def main() -> None:
    if version("spatial-assets") != RELEASE:
        sys.exit(f"This needs release {RELEASE}, and {version('spatial-assets')} is installed.")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        build()
        confirm_at_rest()
        write_expected()
        pack()


if __name__ == "__main__":
    main()
