"""A million points from a web service on loopback, beside ogr2ogr from the same server."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

import geopandas as gpd
import pyogrio

from benchmarks.bench import Bench
from benchmarks.timing import Entrant, measure, race
from tests.support.services.arcgis import ArcGis
from tests.support.services.mapserver import mapserver
from tests.support.services.ogcapi import OgcApi
from tests.support.services.wfs import Wfs

FEATURES = 1_000_000
# The most that each gives at once. 2,000 is the default of ArcGIS Online.
CAPS = {"arcgis": 2000}
USUAL_CAP = 10_000
_ESRI_QUERY = "/query?where=1%3D1&outFields=*&orderByFields=OBJECTID&f=json"


@contextmanager
def _serving(bench: Bench, server: str) -> Iterator[tuple[str, list[str]]]:
    """Our address, and ogr2ogr's with the options that give it the same size of page."""
    frame, cap = gpd.read_file(bench.input("points", FEATURES)), CAPS.get(server, USUAL_CAP)
    paging = ["--config", "OGR_WFS_PAGE_SIZE", str(cap)]
    if server.startswith("mapserver"):
        with mapserver(bench.work / server, {"points": frame}, cap=cap) as url:
            if server.endswith("indexed"):  # as a key is, and we have each page sorted by it
                with closing(sqlite3.connect(bench.work / server / "points.gpkg")) as file:
                    file.execute("CREATE UNIQUE INDEX by_id ON points (id)")
            yield url, [f"WFS:{url}", *paging]
    elif server == "wfs":
        with Wfs(frame, cap=cap, advertises_cap=True) as service:
            yield service.url, [f"WFS:{service.url}", *paging]
    elif server == "ogcapi":
        with OgcApi(frame, cap=cap) as service:
            yield service.url, [f"OAPIF:{service.url}", "-oo", f"PAGE_SIZE={cap}"]
    else:
        with ArcGis(frame, cap=cap) as service:
            yield service.url, [f"ESRIJSON:{service.url}{_ESRI_QUERY}"]


def _race(bench: Bench, server: str) -> None:
    target = bench.work / "ogr.fgb"
    copy = ["ogr2ogr", "-lco", "SPATIAL_INDEX=NO", "-t_srs", "EPSG:4326", target]
    with _serving(bench, server) as (ours, theirs):
        entrants = {
            "spatial-assets": bench.first_delivery(ours),
            "ogr2ogr": Entrant([*copy, *theirs], partial(target.unlink, missing_ok=True)),
        }
        if (
            "mapserver" not in server
        ):  # a stand-in encodes its rows at the first request of each kind
            for entrant in entrants.values():
                measure(entrant)
        race(f"{server}, a million points", entrants, bench.rounds)
        assert pyogrio.read_info(target)["features"] == max(int(FEATURES * bench.scale), 1)


def arcgis(bench: Bench) -> None:
    _race(bench, "arcgis")


def ogcapi(bench: Bench) -> None:
    _race(bench, "ogcapi")


def wfs(bench: Bench) -> None:
    _race(bench, "wfs")


def real_wfs(bench: Bench) -> None:
    _race(bench, "mapserver, indexed")
    _race(bench, "mapserver")
