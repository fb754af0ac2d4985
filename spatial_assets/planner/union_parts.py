"""How many of a union's parts are up to date."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from spatial_assets.planner.plan import Plan
from spatial_assets.planner.states import State
from spatial_assets.wording import listed

MOST_NAMED = 50


@dataclass(frozen=True)
class UnionParts:
    """The number of a union's parts, and which of them are not up to date."""

    total: int
    not_current: Mapping[str, str]
    """The parts that are not up to date, each with its state, "overdue" or "rolled back"."""

    @classmethod
    def of(cls, union: str, plan: Plan, overdue: Collection[str]) -> "UnionParts":
        """Assess each part of a union. `overdue` names the sources whose delivery is late."""
        parts, behind = plan.lineage.parents[union], {}
        for part in parts:
            if (state := plan.state(part)) is not State.OK:
                behind[part] = state.replace("_", " ")
            elif not {part, *plan.lineage.above([part])}.isdisjoint(overdue):
                behind[part] = "overdue"
            elif plan.ledger.published[part].rollback:
                behind[part] = "rolled back"
        return cls(len(parts), behind)

    @property
    def count(self) -> str:
        """A phrase such as "3 of 5 current"."""
        return f"{self.total - len(self.not_current)} of {self.total} current"

    def __str__(self) -> str:
        if not self.not_current:
            return f"{self.count}."
        others = [f"{part} ({state})" for part, state in self.not_current.items()]
        return f"{self.count}. Not current: {listed(others, MOST_NAMED)}."
