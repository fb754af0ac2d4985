"""Whether the rows of a join still find partners."""

from dataclasses import dataclass

from checks.core.check import Assessment, Check, Finding
from checks.core.criteria import Criteria
from checks.core.scan import Scan

MATCH_RATE = "match_rate"
"""The measure: the share of left rows that found a match. It is absent if an input is empty."""


@dataclass(frozen=True)
class MatchRate(Check):
    max_drop: float
    allow_none: bool
    last: float | None = None

    name = "join_match_rate"
    description = "Rows still find a match about as often as they did."

    def assess(self, scan: Scan, criteria: Criteria) -> Assessment:
        rate = scan.measures.get(MATCH_RATE)
        if rate is None:
            return Assessment("An input is empty, so there was nothing to match.")
        findings = []
        if fault := self._fault(rate):
            changed = ", ".join(criteria.changed_inputs)
            suspects = f" Changed since the last good version: {changed}." if changed else ""
            findings.append(Finding(fault, f"{fault}.{suspects}"))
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
