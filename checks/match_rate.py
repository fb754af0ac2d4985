"""The check that the rows of a join still find partners."""

from dataclasses import dataclass

from spatial_assets.checks.core.check import Assessment, Check, Finding
from spatial_assets.checks.core.criteria import Criteria
from spatial_assets.checks.core.scan import Scan

MATCH_RATE = "match_rate"
"""The key in `Scan.measures` for the share of left rows that found a match.

It is absent if an input is empty.
"""
GROWTH = "growth"
"""The key in `Scan.measures` for how many times its inputs' size the result had reached.

It is present only if the join was stopped for that.
"""


@dataclass(frozen=True)
class MatchRate(Check):
    """The check that a join matches enough rows, and about as many as it did before."""

    max_drop: float
    """The share of the `last` rate by which the rate may fall."""
    floor: float
    """The lowest rate that passes, which is the setting `min_match_rate`."""
    allow_none: bool
    """Whether it is allowed that no row matches."""
    last: float | None = None
    """The rate of the last good version, if there is one to compare with."""

    name = "join_match_rate"
    description = "Rows still find a match about as often as they did, and must."

    def assess(self, scan: Scan, criteria: Criteria) -> Assessment:
        if growth := scan.measures.get(GROWTH):
            return Assessment("", [Finding(GROWTH, _exploded(growth), acceptable=False)])
        rate = scan.measures.get(MATCH_RATE)
        if rate is None:
            return Assessment("An input is empty, so there was nothing to match.")

        findings = []
        if fault := self._fault(rate):
            changed = ", ".join(criteria.changed_inputs)
            suspects = f" Changed since the last good version: {changed}." if changed else ""
            cause, setting = (
                ("drop", "max_match_drop: 100%") if rate else ("none", "allow_empty: true")
            )
            findings.append(
                Finding(f"{cause}/{fault}", f"{fault}.{suspects}", setting=f"`{setting}`")
            )
        if rate < self.floor:
            fault = f"Only {rate * 100:.6g}% of the left rows found a match"
            findings.append(
                Finding(
                    f"floor/{fault}",
                    f"{fault}, and `min_match_rate` is {self.floor * 100:g}%.",
                    setting="a lower `min_match_rate`",
                )
            )

        summary = f"{rate:.1%} of the left rows found a match."
        return Assessment(summary, findings, {"match rate": rate}, {"match_rate": rate})

    def _fault(self, rate: float) -> str | None:
        if rate == 0:
            return (
                None if self.allow_none else "No row found a match, although neither input is empty"
            )
        if self.last is not None and rate < self.last * (1 - self.max_drop):
            return f"The match rate fell from {self.last:.1%} to {rate:.1%}"
        return None


def _exploded(growth: float) -> str:
    return (
        f"The join was stopped at {growth:,.0f} times the size of its inputs. Each match repeats "
        "the left geometry, so put the layer with the smaller shapes on the left, or choose a "
        "stricter `predicate`. If the size is meant, raise `max_growth`."
    )
