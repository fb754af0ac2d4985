"""Gather the report from the ledger. No source, delivery or published file is opened."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from spatial_assets.pipeline.planning import ledger_plan
from spatial_assets.pipeline.project import Project
from spatial_assets.planner.plan import Plan
from spatial_assets.reports.concerns import Concern, Concerns, Urgency
from spatial_assets.reports.links import Links
from spatial_assets.reports.notifying.outbox import Outbox
from spatial_assets.reports.overview import MONTHS
from spatial_assets.reports.overview.changes import LayerChange, changes_since
from spatial_assets.reports.overview.publishers import Publisher, publishers_of
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.ledger.tables import now
from spatial_assets.wording import counted, listed


@dataclass(frozen=True)
class Overview:
    """The report on a project. Each part is read from the ledger when it is first asked for."""

    project: Project
    since: datetime
    """The moment from which changes are counted."""
    months: int = MONTHS
    """How many calendar months the publishers' records cover, including this one."""

    @cached_property
    def written_at(self) -> datetime:
        """The moment that the report describes."""
        return now()

    @cached_property
    def _plan(self) -> Plan:
        return ledger_plan(self.project)

    @cached_property
    def concerns(self) -> list[Concern]:
        """What needs a person, the gravest first."""
        return Concerns(self.project, self._plan).all

    @cached_property
    def unsent(self) -> list[str]:
        """A sentence for each address that has not had all its messages."""
        return [*Outbox.read(self.project).problems()]

    @cached_property
    def urgencies(self) -> dict[str, Urgency]:
        """The gravest urgency of each layer that a concern is about."""
        found: dict[str, Urgency] = {}
        for concern in self.concerns:
            for name in concern.frozen or [concern.layer]:
                if name in self.project.config.layers:
                    found.setdefault(name, concern.urgency)
        return found

    @cached_property
    def behind(self) -> list[str]:
        """The other layers that are not up to date: they wait for a run, or for an input."""
        others = (name for name in self.project.config.layers if name not in self.urgencies)
        return [name for name in others if self._plan.state(name) != "ok"]

    @property
    def tally(self) -> dict[str, int]:
        """The number of layers of each urgency, and of those that are `behind` and `ok`."""
        counts = Counter(self.urgencies.values())
        # A layer that is overdue counts as such, even if it is also frozen or held up.
        counts[Urgency.OVERDUE] = sum(each.urgency is Urgency.OVERDUE for each in self.concerns)
        rest = len(self.project.config.layers) - len(self.urgencies) - len(self.behind)
        return {each.value: counts[each] for each in Urgency} | {
            "behind": len(self.behind),
            "ok": rest,
        }

    @cached_property
    def changes(self) -> list[LayerChange]:
        """The layers whose rows have changed since `since`, the largest share first."""
        with self.project.ledger.read() as records:
            return changes_since(records, self.project.config.layers, self.since)

    @cached_property
    def unchanged(self) -> list[str]:
        """The published layers whose rows are as they were at `since`."""
        changed, served = {change.layer for change in self.changes}, self._plan.ledger.served
        return [n for n in self.project.config.layers if n in served and n not in changed]

    @property
    def unchanged_line(self) -> str:
        """The one sentence that all unchanged layers get."""
        return f"{counted(len(self.unchanged), 'layer')} did not change: {listed(self.unchanged)}."

    @cached_property
    def month_starts(self) -> list[datetime]:
        """The start of each month of the publishers' records, in the project's time zone."""
        today = self.local(self.written_at)
        last = today.year * 12 + today.month - 1
        return [
            datetime(month // 12, month % 12 + 1, 1, tzinfo=today.tzinfo)
            for month in range(last - self.months + 1, last + 1)
        ]

    @cached_property
    def publishers(self) -> list[Publisher]:
        """Each publisher's record, the most troubled first."""
        with self.project.ledger.read() as records:
            ledger = records.snapshot(self.project.lineage.layers)
            return publishers_of(self.project, records, ledger, self.month_starts, self.written_at)

    def publisher(self, name: str) -> Publisher:
        """Return one publisher's record, or raise `ConfigError` if there is no such publisher."""
        for each in self.publishers:
            if each.name == name:
                return each
        known = listed(sorted(each.name for each in self.publishers))
        raise ConfigError(f'There is no publisher "{name}". The source groups are: {known}.')

    def local(self, moment: datetime) -> datetime:
        """Return a moment in the project's time zone."""
        return moment.astimezone(self.project.config.timezone)

    def to_dict(self) -> dict[str, Any]:
        """Return the report as `report --json` gives it."""
        return {
            "project": self.project.title,
            "written_at": self.written_at.isoformat(),
            "layers": self.tally,
            "concerns": [*map(self._concern_dict, self.concerns)],
            "behind": self.behind,
            "unsent": self.unsent,
            "since": self.since.isoformat(),
            "changed": [change.to_dict() for change in self.changes],
            "unchanged": self.unchanged,
            "publishers": [publisher.to_dict() for publisher in self.publishers],
        }

    def _concern_dict(self, concern: Concern) -> dict[str, Any]:
        links, config = Links(self.project), self.project.config_option
        return {
            "layer": concern.layer,
            "urgency": concern.urgency,
            "incident": concern.incident.id if concern.incident else None,
            "since": concern.since.isoformat(),
            "heading": concern.heading,
            "finding": concern.finding,
            "use": concern.use,
            "frozen": concern.frozen,
            "remarks": concern.remarks,
            "steps": [
                {
                    "title": each.title,
                    "action": each.typed(config),
                    "launchpad": links.launchpad(each),
                }
                for each in concern.steps
            ],
        }
