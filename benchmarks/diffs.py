"""What it costs to tell what changed, beside the run that published the change."""

from benchmarks.bench import Bench
from benchmarks.timing import Entrant, race


def _race(bench: Bench, count: int, rounds: int) -> None:
    first, second = (bench.input("polygons", count, edited=edited) for edited in (False, True))
    entrants = {}
    for title, key in (("no key", {}), ("a key", {"key": "id"})):

        def prepare(key: dict[str, str] = key) -> None:
            bench.publish({"layer": {"source": first, **key}})
            bench.configure({"layer": {"source": second, **key}}, fresh=False)

        entrants[f"run, with {title}"] = Entrant(bench.command("run"), prepare)
        # Of the two versions which that run has left.
        entrants[f"diff, with {title}"] = Entrant(bench.command("diff", "layer"))
    output = str(bench.work / "changes.gpkg")
    entrants["diff -o, with a key"] = Entrant(
        bench.command("diff", "layer", "--force", "-o", output)
    )
    race(f"changes to a hundredth of {first.stem}", entrants, rounds)


def diffs(bench: Bench) -> None:
    _race(bench, 5_000_000, bench.rounds)
