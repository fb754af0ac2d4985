"""What a key and rules add to a run."""

from functools import partial

from benchmarks.bench import Bench
from benchmarks.timing import Entrant, race

RULES = {
    "key": "id",
    "rules": {
        "named": "name is not null and name like 'parcel %'",
        "counted": "id >= 0",
        "short": "length(name) < 20",
    },
}
BY_TEXT = RULES | {"key": "name"}
WITH_AREA = RULES | {"rules": RULES["rules"] | {"short": "ST_Area(geometry) > 100"}}


def rules(bench: Bench) -> None:
    first, second = (bench.input("polygons", 5_000_000, edited=edited) for edited in (False, True))
    settings = {"no rules": {}, "a key and three conditions": RULES}
    more = {"the key is text": BY_TEXT, "one condition is on the area": WITH_AREA}
    entrants = {
        name: Entrant(
            bench.command("run"), partial(bench.configure, {"layer": {"source": first, **each}})
        )
        for name, each in (settings | more).items()
    }
    race(f"first delivery of {first.stem}", entrants, bench.rounds)
    again = {
        name: bench.next_delivery(first, {"source": second, **each})
        for name, each in settings.items()
    }
    race("its next delivery, 1% edited", again, bench.rounds)


def coverage(bench: Bench) -> None:
    source = {"source": bench.input("parcels", 1_000_000)}
    settings = {
        "no rules": {},
        "no overlaps": {"rules": {"fits": {"coverage": True}}},
        "and no gaps under 0.5 m": {"rules": {"fits": {"coverage": {"gap_m": 0.5}}}},
    }
    entrants = {
        name: Entrant(bench.command("run"), partial(bench.configure, {"layer": source | each}))
        for name, each in settings.items()
    }
    race("a million parcels", entrants, 1)
