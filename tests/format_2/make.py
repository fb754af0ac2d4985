"""Write project.tar.xz: a project and its PostGIS tables, as commit 3b4ea2d stored them.

Run this with that commit installed as editable, from outside any checkout:

    cd /tmp && path/to/3b4ea2d/.venv/bin/python path/to/tests/format_2/make.py

The archive's postgis.sql is a dump of the tables, and expected.json holds what that release said of
the finished project. In the receipts, ROOT stands for the folder that the project lay in.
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
from pathlib import Path

from resources.ledger.ledger import HEAD
from spatial_assets.demo import town
from tests.support.postgres import cluster, query

ARCHIVE = Path(__file__).resolve().with_name("project.tar.xz")
ROOT = "/srv/project"
LEDGER = ".spatial-assets/ledger.db"
PACKED = (
    "layers.yaml",
    "expected.json",
    "postgis.sql",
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
postgis: ${POSTGIS_URL}
layers:
  wards: {source: incoming/wards.gpkg, exports: [gpkg, postgis], export_crs: "EPSG:27700"}
  stations: {source: incoming/stations.geojson, key: station, exports: [postgis, csv]}
  clinics: {source: incoming/clinics.geojson, exports: [postgis], export_table: surgeries}
  parks: {source: incoming/parks.gpkg}
  stations_by_ward: {join: {left: stations, right: wards}, exports: [postgis]}
"""
REMOVED_LAYER = "  kiosks: {source: incoming/stations.geojson, exports: [postgis]}\n"


def cli(words, expected_status=0):
    environment = {"PATH": os.defpath, "LOGNAME": "operator", "DAGSTER_DISABLE_TELEMETRY": "1"}
    done = subprocess.run(
        [Path(sys.executable).with_name("spatial-assets"), *shlex.split(words)],
        env=environment | {"POSTGIS_URL": os.environ["POSTGIS_URL"]},
        stdout=subprocess.PIPE,
        text=True,
    )
    if done.returncode != expected_status:
        sys.exit(f"{done.stdout}`{words}` exited with {done.returncode}, not {expected_status}.")
    return done.stdout


def deliver(layer, name):
    town.deliver(layer, Path("incoming", name))


def build():
    Path("layers.yaml").write_text(CONFIG + REMOVED_LAYER)
    deliver(town.wards(), "wards.gpkg")
    deliver(town.stations(30).to_crs(4326), "stations.geojson")
    deliver(town.clinics().to_crs(4326), "clinics.geojson")
    deliver(town.stations(8).assign(keeper="Council"), "parks.gpkg")
    cli("run")

    # The kiosks are removed, the stations grow, the parks are rejected and the clinics are frozen.
    Path("layers.yaml").write_text(CONFIG)
    deliver(town.stations(32).to_crs(4326), "stations.geojson")
    deliver(town.stations(8), "parks.gpkg")
    cli("recall clinics --why 'Two have closed'")
    cli("run", expected_status=1)


def describe(url):
    query(url, "CREATE VIEW large_stations AS SELECT * FROM stations WHERE docks > 20")
    dump = ["pg_dump", "--inserts", "--no-owner", "--exclude-table-data=spatial_ref_sys", url]
    lines = subprocess.check_output(dump, text=True).splitlines(keepends=True)
    Path("postgis.sql").write_text("".join(line for line in lines if not line.startswith("\\")))

    status = json.loads(cli("status --json", expected_status=1))
    history = {name: json.loads(cli(f"history {name} --json")) for name in status["layers"]}
    Path("expected.json").write_text(json.dumps({"status": status, "history": history}, indent=1))


def without_owner(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def pack():
    for receipt in Path("published").glob(".*.receipt"):
        receipt.write_text(receipt.read_text().replace(str(Path.cwd()), ROOT))
    with contextlib.closing(sqlite3.connect(LEDGER)) as ledger:
        ledger.execute("VACUUM")
        ledger.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for name in PACKED:
            archive.add(name, filter=without_owner)


def main():
    if HEAD != "0002":
        sys.exit(f"This needs ledger revision 0002, and the installed package has {HEAD}.")
    with cluster() as server, tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["POSTGIS_URL"] = url = server.new_database(postgis=True)
        build()
        describe(url)
        pack()


if __name__ == "__main__":
    main()
