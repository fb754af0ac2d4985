"""The report on 2,000 layers that have each had a delivery every day for six months.

The gate would take days over that history. So one layer really goes through a pass and a rejection,
and its rows in the ledger are copied, with other names and times.
"""

from datetime import timedelta

import sqlalchemy as sa

from benchmarks.bench import Bench
from benchmarks.timing import Entrant, race
from spatial_assets.demo import town
from spatial_assets.pipeline.project import Project
from spatial_assets.pipeline.refresh import refresh
from spatial_assets.resources.ledger import tables

LAYERS, DAYS, PUBLISHERS = 2000, 180, 400
# One delivery in this many is stopped, and as many come late.
STOPPED_EVERY = 50
COPIED = (
    tables.Arrival,
    tables.Version,
    tables.ValidationRecord,
    tables.Publication,
    tables.Progress,
    tables.Incident,
)


def report(bench: Bench) -> None:
    for stopped, title in ((STOPPED_EVERY, "one in 50 is stopped"), (1, "all are stopped")):
        _make_project(bench, stopped)
        entrants = {
            "as a page": Entrant(bench.command("report", "-o", str(bench.inputs / "report.html"))),
            "as text": Entrant(bench.command("report")),
            "as JSON": Entrant(bench.command("report", "--json")),
        }
        race(f"The report on {LAYERS:,} layers, of which {title}", entrants, bench.rounds)


def _make_project(bench: Bench, stopped_now_every: int) -> None:
    source, count = bench.work / "stations.gpkg", int(LAYERS * bench.scale)
    layers = {
        f"layer_{n}": {
            "source": source,
            "source_group": f"publisher {n % PUBLISHERS}",
            "expected_every": "1d",
        }
        for n in range(count)
    }
    config = bench.configure(layers, settle="0s")
    project, stations = Project.open(config), town.stations(130)
    for frame in (stations[:120], stations[5:], town.mislabelled(stations, really=3857)):
        town.deliver(frame, source)
        refresh(project, "layer_0")

    with project.ledger.write() as records:
        real = {
            table: [
                dict(row) for row in records.session.execute(table.__table__.select()).mappings()
            ]
            for table in COPIED
        }
        for number in range(1, count):
            is_stopped_now = number % stopped_now_every == 0
            for table, rows in _history(real, number, is_stopped_now).items():
                if rows:
                    records.session.execute(sa.insert(table.__table__), rows)


def _history(real: dict, number: int, is_stopped_now: bool) -> dict[type, list[dict]]:
    """One layer's rows for each table. Old deliveries that passed are given no report."""
    name, rows = {"layer": f"layer_{number}"}, {table: [] for table in COPIED}
    _, passed, rejected = real[tables.ValidationRecord]
    version = next(v for v in real[tables.Version] if v["version"] == passed["version"])
    for day in range(1, DAYS + 1):
        turn = (number + day) % STOPPED_EVERY
        if turn == 1 and day < DAYS:
            continue  # which makes the next one late
        row = name | {"id": number * 1000 + day}
        at = tables.now() - timedelta(days=DAYS - day, hours=1)
        times = {"arrived_at": at, "seen_at": at}
        rows[tables.Arrival].append(real[tables.Arrival][0] | row | times | {"number": day})

        checked = row | {"arrival_id": row["id"], "checked_at": at}
        if is_stopped_now if day == DAYS else turn == 0:
            rows[tables.ValidationRecord].append(rejected | checked)
            continue
        made = name | {"version": f"{row['id']:012x}"}
        rows[tables.ValidationRecord].append(passed | checked | made | {"report": None})
        rows[tables.Version].append(version | made | {"report": {}, "passed_id": row["id"]})
        rows[tables.Publication].append(
            real[tables.Publication][1] | row | made | {"published_at": at}
        )

    rows[tables.Progress].append(real[tables.Progress][0] | name)
    if is_stopped_now:
        rows[tables.Incident].append(real[tables.Incident][0] | name | {"id": number + 1})
    return rows
