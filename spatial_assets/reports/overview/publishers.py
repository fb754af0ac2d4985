"""How each publisher has behaved: its deliveries, the stops, the delays and the mends.

A publisher is a `source_group`. A record may be sent to its publisher, so it holds nothing that is
private to the project.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from statistics import median
from typing import Any, NamedTuple

from spatial_assets.pipeline.project import Project
from spatial_assets.reports.evidence import plain
from spatial_assets.resources.errors import Defect
from spatial_assets.resources.ledger import periods
from spatial_assets.resources.ledger.periods import Stopped
from spatial_assets.resources.ledger.records import Records
from spatial_assets.resources.ledger.snapshot import LedgerSnapshot
from spatial_assets.resources.ledger.tables import Outcome
from spatial_assets.wording import counted, roughly

# We see a delivery only at our next look, so a gap must exceed `expected_every` by this share.
GRACE_SHARE = 0.1
WITHDRAWN = "It was found to be wrong after it had been published"
_REPEATED = "It repeats a delivery that we had to withdraw"


class Fate(StrEnum):
    """What became of a delivery that was stopped or withdrawn."""

    WAITING = "not mended yet"
    REPLACED = "replaced by a later delivery"
    REPAIRED = "repaired by us"
    ACCEPTED = "found to be right"
    PASSED = "passed when it was checked again"
    WITHDRAWN = "withdrawn"

    @property
    def was_faulty(self) -> bool:
        """Whether the delivery could not be used as it came, which a stop alone does not prove."""
        return self not in (Fate.ACCEPTED, Fate.PASSED)


class Fault(NamedTuple):
    """A delivery that was stopped, or was recalled after it had been published."""

    layer: str
    arrival: int
    arrived_at: datetime
    reason: str
    fate: Fate
    was_stopped: bool = True


class Month(NamedTuple):
    """A publisher's deliveries in one calendar month."""

    start: datetime
    deliveries: int
    faults: int


@dataclass
class Publisher:
    """One publisher's record since the start of the first of `month_starts`."""

    name: str
    month_starts: Sequence[datetime]
    layers: list[str] = field(default_factory=list)
    by_month: Counter[int] = field(default_factory=Counter)
    """The number of deliveries, by their month's position in `month_starts`."""
    faults: list[Fault] = field(default_factory=list)
    has_schedule: bool = False
    """Whether any of its layers has `expected_every`, without which nothing is late."""
    delays: list[timedelta] = field(default_factory=list)
    """By how much each late delivery missed `expected_every`."""
    overdue: dict[str, timedelta] = field(default_factory=dict)
    """The layers that are overdue now, each with by how much."""
    mends: list[timedelta] = field(default_factory=list)
    """For each mend, the time from the first delivery with a fault to the next without one."""

    @property
    def deliveries(self) -> int:
        """The number of deliveries that differed from the one before."""
        return self.by_month.total()

    @property
    def stopped(self) -> int:
        """The number of deliveries that the gate stopped."""
        return sum(fault.was_stopped for fault in self.faults)

    def count(self, fate: Fate) -> int:
        """Return how many of the faults had this fate."""
        return sum(fault.fate is fate for fault in self.faults)

    @property
    def is_flawless(self) -> bool:
        """Whether nothing was stopped, withdrawn or late."""
        return not (self.faults or self.delays or self.overdue)

    @property
    def reasons(self) -> dict[str, int]:
        """The number of stops for each reason, the commonest first."""
        stops = (fault.reason for fault in self.faults if fault.was_stopped)
        return dict(Counter(stops).most_common())

    @property
    def months(self) -> list[Month]:
        """Each month's deliveries and faults, oldest first."""
        arrivals = (fault.arrived_at for fault in self.faults if fault.fate.was_faulty)
        faults = Counter(bisect_right(self.month_starts, moment) - 1 for moment in arrivals)
        return [
            Month(start, self.by_month[n], faults[n]) for n, start in enumerate(self.month_starts)
        ]

    @property
    def facts(self) -> dict[str, str]:
        """The record in words, by what each part is about."""
        stops = "none"
        if self.stopped:
            stops = f"{self.stopped:,} ({self.stopped / max(self.deliveries, 1):.0%})"
        if right := sum(not fault.fate.was_faulty for fault in self.faults):
            stops += f", of which {right:,} proved right"

        late = f"{len(self.delays):,}, by {_typically(self.delays)}" if self.delays else "none"
        if self.overdue:
            longest = roughly(max(self.overdue.values()).total_seconds())
            late += f"; {counted(len(self.overdue), 'layer')} overdue now, by {longest}"

        mends = [_typically(self.mends)] if self.mends else []
        if waiting := self.count(Fate.WAITING):
            mends.append(f"{counted(waiting, 'layer')} not mended yet")

        withdrawn = self.count(Fate.WITHDRAWN)
        found = {
            "Deliveries": f"{self.deliveries:,}",
            "Stopped": stops,
            "Withdrawn after publishing": f"{withdrawn:,}" if withdrawn else "",
            "Late": late if self.has_schedule else "",
            "Time to mend": "; ".join(mends),
        }
        return {title: text for title, text in found.items() if text}

    def to_dict(self) -> dict[str, Any]:
        """Return the record as `report --json` gives it."""
        return {
            "name": self.name,
            "layers": self.layers,
            "deliveries": self.deliveries,
            "stopped": self.stopped,
            "withdrawn": self.count(Fate.WITHDRAWN),
            "reasons": self.reasons,
            "late_by_s": [round(each.total_seconds()) for each in self.delays],
            "overdue_by_s": {n: round(by.total_seconds()) for n, by in self.overdue.items()},
            "mended_in_s": [round(each.total_seconds()) for each in self.mends],
            "months": [
                {
                    "month": f"{each.start:%Y-%m}",
                    "deliveries": each.deliveries,
                    "faults": each.faults,
                }
                for each in self.months
            ],
            "faults": [
                each._asdict() | {"arrived_at": each.arrived_at.isoformat()} for each in self.faults
            ],
        }


def _typically(lengths: list[timedelta]) -> str:
    """Return the median of some lengths of time in words, and the longest if that differs."""
    seconds = [each.total_seconds() for each in lengths]
    usual, longest = roughly(median(seconds)), roughly(max(seconds))
    return usual if usual == longest else f"typically {usual}, and {longest} at most"


def publishers_of(
    project: Project,
    records: Records,
    ledger: LedgerSnapshot,
    starts: Sequence[datetime],
    at: datetime,
) -> list[Publisher]:
    """Return each publisher's record for the months with these starts, the most troubled first."""
    by_name: dict[str, Publisher] = {}
    by_layer: dict[str, Publisher] = {}
    counts = periods.deliveries_by_period(records, starts)
    for layer in project.source_layers:
        name = project.group(layer)
        by_layer[layer] = publisher = by_name.setdefault(name, Publisher(name, starts))
        publisher.layers.append(layer)
        publisher.by_month.update(dict(enumerate(counts.get(layer, ()))))

    stops = [each for each in periods.stopped_since(records, starts[0]) if each.layer in by_layer]
    recalled = {each.id: each for each in periods.recalled_arrivals(records, ledger.recalls)}
    faults = {stop.arrival_id: _fault(stop) for stop in stops}
    for arrival_id, arrival in recalled.items():
        passed = Fault(
            arrival.layer, arrival.number, arrival.arrived_at, WITHDRAWN, Fate.WITHDRAWN, False
        )
        faults[arrival_id] = faults.get(arrival_id, passed)._replace(fate=Fate.WITHDRAWN)
    for fault in faults.values():
        if fault.layer in by_layer and fault.arrived_at >= starts[0]:
            by_layer[fault.layer].faults.append(fault)

    faulty = [stop for stop in stops if faults[stop.arrival_id].fate.was_faulty]
    for layer, length in _mends(faulty, ledger):
        by_layer[layer].mends.append(length)
    _add_delays(project, records, ledger, by_layer, starts[0], at)

    for publisher in by_name.values():
        publisher.faults.sort(key=lambda fault: fault.arrived_at, reverse=True)
    return sorted(
        by_name.values(),
        key=lambda each: (-len(each.faults) - len(each.delays) - len(each.overdue), each.name),
    )


def _fault(stop: Stopped) -> Fault:
    if stop.cause == Outcome.UNREADABLE:
        reason = plain.unreadable(Defect(stop.defect or Defect.OTHER), None).title
    elif stop.cause == Outcome.RECALLED:
        reason = _REPEATED
    else:
        reason = stop.title or plain.title_of_check(stop.cause)
    return Fault(stop.layer, stop.number, stop.arrived_at, reason, _fate(stop))


def _fate(stop: Stopped) -> Fate:
    if not stop.has_passed_since:
        return Fate.REPLACED if stop.next_arrived_at else Fate.WAITING
    if stop.is_repaired:
        return Fate.REPAIRED
    return Fate.ACCEPTED if stop.is_accepted else Fate.PASSED


def _mends(faulty: list[Stopped], ledger: LedgerSnapshot) -> Iterator[tuple[str, timedelta]]:
    """Yield a layer and a length of time for each series of faulty deliveries that has ended."""
    numbers = {(stop.layer, stop.number) for stop in faulty}
    for stop in faulty:
        if (stop.layer, stop.number - 1) not in numbers:
            began_at = stop.arrived_at
        is_next_checked = ledger.validated[stop.layer].arrival_id != stop.arrival_id
        if (
            stop.next_arrived_at
            and is_next_checked
            and (stop.layer, stop.number + 1) not in numbers
        ):
            yield stop.layer, stop.next_arrived_at - began_at


def _add_delays(
    project: Project,
    records: Records,
    ledger: LedgerSnapshot,
    by_layer: dict[str, Publisher],
    start: datetime,
    at: datetime,
) -> None:
    """Give the publishers their late deliveries, and the layers that are overdue at `at`."""
    by_interval: dict[timedelta, list[str]] = {}
    for layer, source in project.source_layers.items():
        if (every := source.overdue_after) is None:
            continue
        by_interval.setdefault(every, []).append(layer)
        by_layer[layer].has_schedule = True
        if layer in ledger.arrived and (silence := at - ledger.arrived[layer].seen_at) > every:
            by_layer[layer].overdue[layer] = silence - every

    for every, layers in by_interval.items():
        for gap in periods.gaps_over(records, layers, every * (1 + GRACE_SHARE), start):
            by_layer[gap.layer].delays.append(gap.ended_at - gap.began_at - every)
