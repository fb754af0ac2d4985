"""A GeoPackage in another CRS, beside ogr2ogr doing the same."""

import shutil
from functools import partial

from benchmarks.bench import Bench
from benchmarks.timing import Entrant, race

CRS = "EPSG:3035"


def _race(bench: Bench, count: int, rounds: int) -> None:
    source, target = bench.input("polygons", count), bench.work / "ogr.gpkg"
    plain = {"source": source, "exports": ["gpkg"]}
    projected = plain | {"export_crs": CRS}
    entrants = {
        "a whole run, in EPSG:4326": Entrant(
            bench.command("run"), partial(bench.configure, {"layer": plain})
        ),
        f"a whole run, in {CRS}": Entrant(
            bench.command("run"), partial(bench.configure, {"layer": projected})
        ),
        "only the export": bench.next_delivery(source, projected),
    }
    if ogr2ogr := shutil.which("ogr2ogr"):
        command = [ogr2ogr, "-t_srs", CRS, target, source]
        entrants["ogr2ogr"] = Entrant(command, partial(target.unlink, missing_ok=True))
    race(f"export of {source.stem}", entrants, rounds)


def exports(bench: Bench) -> None:
    _race(bench, 1_000_000, bench.rounds)


def larger_exports(bench: Bench) -> None:
    """For the memory."""
    _race(bench, 5_000_000, 1)
