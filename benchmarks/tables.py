"""A table beside the same rows with points."""

from functools import partial

from benchmarks.bench import Bench
from benchmarks.inputs import without_geometry
from benchmarks.timing import Entrant, race


def tables(bench: Bench) -> None:
    files = [bench.input("points", 5_000_000, edited=edited) for edited in (False, True)]
    as_table = {"geometry": "none"}
    layers = {
        "with points": [{"source": file} for file in files],
        "as a table": [{"source": without_geometry(file)} | as_table for file in files],
    }

    def redeliver(before: dict[str, object], now: dict[str, object]) -> None:
        bench.publish({"layer": before})
        bench.configure({"layer": now}, fresh=False)

    run = bench.command("run")
    firsts = {
        n: Entrant(run, partial(bench.configure, {"layer": b})) for n, (_, b) in layers.items()
    }
    race("tables, a first delivery", firsts, bench.rounds)
    again = {name: Entrant(run, partial(redeliver, *pair)) for name, pair in layers.items()}
    race("tables, a redelivery", again, bench.rounds)
