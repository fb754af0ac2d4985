"""A hundred small redeliveries, beside a loop of ogr2ogr that only converts them."""

import shutil
from functools import partial

from benchmarks.bench import Bench
from benchmarks.timing import Entrant, race

LAYERS, ROWS = 100, 500


def many(bench: Bench) -> None:
    sources = {f"layer_{n}": bench.work / f"delivery_{n}.gpkg" for n in range(LAYERS)}
    layers = {name: {"source": path} for name, path in sources.items()}

    def deliver(*, edited: bool) -> None:
        for number, path in enumerate(sources.values()):
            shutil.copyfile(bench.input("polygons", ROWS + number, edited=edited), path)

    def redeliver() -> None:
        deliver(edited=False)
        bench.publish(layers)
        deliver(edited=True)
        bench.configure(layers, fresh=False, settle="0s")

    entrants = {"spatial-assets": Entrant(bench.command("run"), redeliver)}
    if shutil.which("ogr2ogr"):
        converted = bench.work / "converted"
        loop = (
            'mkdir "$0"; for file; do '
            'ogr2ogr -makevalid -t_srs EPSG:4326 "$0/${file##*/}" "$file" || exit; done'
        )
        command = ["sh", "-c", loop, converted, *sources.values()]
        entrants["ogr2ogr"] = Entrant(command, partial(shutil.rmtree, converted, True))
    race(f"{LAYERS} small redeliveries", entrants, bench.rounds)
