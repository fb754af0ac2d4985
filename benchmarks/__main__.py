"""`python -m benchmarks [NAME...]`"""

import argparse
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.bench import PEER, PROGRAM, Bench
from benchmarks.content import content
from benchmarks.diffs import diffs
from benchmarks.exports import exports, larger_exports
from benchmarks.growth import growth
from benchmarks.inputs import geopackage
from benchmarks.many import many
from benchmarks.order import order
from benchmarks.real import real, real_join, tiles
from benchmarks.report import report
from benchmarks.rules import coverage, rules
from benchmarks.services import arcgis, ogcapi, real_wfs, wfs
from benchmarks.tables import tables
from benchmarks.timing import Entrant, race


def polygons(bench: Bench) -> None:
    first, second = (bench.input("polygons", 5_000_000, edited=edited) for edited in (False, True))
    again = {"spatial-assets, with a baseline": bench.next_delivery(first, {"source": second})}
    bench.conversion("polygons", 5_000_000, "sedonadb", "duckdb", **again)


def slower_peers(bench: Bench) -> None:
    """On a million, where geopandas still fits in a laptop's memory."""
    source, more = bench.input("polygons", 1_000_000), {}
    if ogr2ogr := shutil.which("ogr2ogr"):
        drivers = subprocess.run([ogr2ogr, "--formats"], capture_output=True, text=True).stdout
        # Debian's GDAL writes no Parquet. Unindexed FlatGeobuf is its nearest in cost.
        kind = (
            ["-f", "Parquet"]
            if "Parquet" in drivers
            else ["-f", "FlatGeobuf", "-lco", "SPATIAL_INDEX=NO"]
        )
        target = bench.work / ("ogr.parquet" if "Parquet" in kind else "ogr.fgb")
        query = "SELECT id, name, ST_IsValid(geom) AS valid, geom FROM features"
        command = [ogr2ogr, *kind, "-t_srs", "EPSG:4326", "-sql", query, target, source]
        more[f"ogr2ogr, to {kind[1]}"] = Entrant(command, partial(target.unlink, missing_ok=True))
    bench.conversion("polygons", 1_000_000, "sedonadb", "duckdb", "geopandas", **more)


def fewer_polygons(bench: Bench) -> None:
    bench.conversion("polygons", 500_000)


def horseshoes(bench: Bench) -> None:
    bench.conversion("horseshoes", 5_000_000, "sedonadb", "duckdb")


def points(bench: Bench) -> None:
    first, second = (bench.input("points", 20_000_000, edited=edited) for edited in (False, True))
    again = {"spatial-assets, with a baseline": bench.next_delivery(first, {"source": second})}
    bench.conversion("points", 20_000_000, "sedonadb", "duckdb", **again)


def fewer_points(bench: Bench) -> None:
    bench.conversion("points", 2_000_000, "sedonadb", "duckdb")


def huge(bench: Bench) -> None:
    bench.conversion("huge", 5000, "sedonadb", "duckdb")


def diagnosis(bench: Bench) -> None:
    """The same file read as the next UTM zone, against its own baseline."""
    for count in (50_000, 5_000_000):
        first, second = (bench.input("polygons", count, edited=edited) for edited in (False, True))
        wrong = {"source": second, "override": {"declared": "EPSG:32633", "actual": "EPSG:32634"}}
        entrants = {
            "passed": bench.next_delivery(first, {"source": second}),
            "rejected and named": bench.next_delivery(first, wrong, status=1),
        }
        race(f"diagnosis, {first.stem}", entrants, bench.rounds)


def first_evidence(bench: Bench) -> None:
    """A first delivery with every kind of evidence, beside a redelivery, which uses none."""
    neighbour = {"source": bench.input("zones", 10_000)}
    for count in (5000, 500_000, 5_000_000):
        source = {"source": bench.input("stated", count)}
        layers = {"neighbour": neighbour, "layer": source | {"near": "Germany"}}

        def beside(layers: dict[str, object] = layers) -> None:
            bench.publish({"neighbour": neighbour})
            bench.configure(layers, fresh=False)

        def again(layers: dict[str, object] = layers, count: int = count) -> None:
            bench.publish(layers)
            edited = {"source": bench.input("stated", count, edited=True), "near": "Germany"}
            bench.configure(layers | {"layer": edited}, fresh=False)

        entrants = {"first": beside, "redelivery": again}
        runs = {name: Entrant(bench.command("run"), each) for name, each in entrants.items()}
        race(f"evidence, {count:,} points", runs, bench.rounds)


def join(bench: Bench) -> None:
    sources = {"points": bench.input("points", 2_000_000), "zones": bench.input("zones", 10_000)}
    bench.join(sources, "geopandas", "sedonadb")


def _many_layers(bench: Bench, count: int) -> dict[str, object]:
    """Families of ten: a source, and a tree of layers below it."""
    source = {"source": geopackage(bench.inputs, "points", 20)}
    below = lambda n: {"measure": f"layer_{n - n % 10 + (n % 10 - 1) // 2}"}  # noqa: E731
    return {f"layer_{n}": below(n) if n % 10 else source for n in range(count)}


def idle(bench: Bench) -> None:
    bench.publish(_many_layers(bench, 200))
    entrants = {word: Entrant(bench.command(word)) for word in ("run", "status")}
    race("200 layers, nothing changed", entrants, 3 * bench.rounds)


def check(bench: Bench) -> None:
    source = geopackage(bench.inputs, "polygons", 500)
    entrants = {
        "spatial-assets check": Entrant([PROGRAM, "check", source]),
        "geopandas, only reading": Entrant([*PEER, "geopandas_read", source]),
    }
    race(source.stem, entrants, 3 * bench.rounds)


def sensors(bench: Bench) -> None:
    from benchmarks.sensor_tick import time_ticks

    bench.publish(_many_layers(bench, 1000))
    time_ticks(bench.work / "project" / "layers.yaml", bench.rounds)


def history(bench: Bench) -> None:
    from benchmarks.history import time_deliveries

    source = bench.work / "stations.parquet"
    layers = {"stations": {"source": source}, "sizes": {"measure": "stations"}}
    config = bench.configure(layers, settle="0s")
    time_deliveries(config, source, 800)


ALL = (
    real,
    polygons,
    fewer_polygons,
    slower_peers,
    content,
    tables,
    horseshoes,
    points,
    fewer_points,
    huge,
    diagnosis,
    first_evidence,
    join,
    real_join,
    tiles,
    exports,
    larger_exports,
    rules,
    coverage,
    diffs,
    order,
    many,
    idle,
    check,
    sensors,
    report,
    history,
    growth,
    arcgis,
    ogcapi,
    wfs,
    real_wfs,
)


def main() -> None:
    names = {benchmark.__name__: benchmark for benchmark in ALL}
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(names)}")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="of the number of features")
    parser.add_argument(
        "--inputs", type=Path, default=Path("build", "bench"), help="kept for reuse"
    )
    options = parser.parse_args()
    if unknown := set(options.names) - names.keys():
        parser.error(f"there is no benchmark {', '.join(unknown)}")
    options.inputs.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.inputs) as work:
        bench = Bench(
            options.inputs.absolute(), Path(work).absolute(), options.rounds, options.scale
        )
        for name in options.names or names:
            names[name](bench)


if __name__ == "__main__":
    main()
