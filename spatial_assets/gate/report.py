"""Everything that the gate found, in a form that can be stored and printed."""

import json
from dataclasses import asdict, dataclass, field
from functools import cache
from typing import Any

from checks.completeness import Tally
from checks.crs.candidates import Candidate
from checks.crs.datum import Transformation
from checks.geometry.extent import Extent
from checks.schema import Column
from checks.verdicts import Check, Result, Verdict

MOST_LISTED_ROWS = 1000


@dataclass(frozen=True)
class Report:
    """The verdict on one delivery. `docs/cli.md` describes the fields of `to_dict()`."""

    checks: list[Result]
    tally: Tally
    verdict: Verdict = Verdict.OK
    declared_crs: str | None = None
    read_as: str | None = None
    """The CRS that the numbers were read in: after `crs`, `override` and any repair."""
    bounds: tuple[float, float, float, float] | None = None
    """Of the numbers as delivered."""
    extent: Extent | None = None
    """Of the features as placed, in degrees."""
    offending: int = 0
    offending_rows: list[int] = field(default_factory=list)
    out_of_domain: int = 0
    outside_expected: int = 0
    sustained: bool = False
    cause: str | None = None
    candidates: list[Candidate] = field(default_factory=list)
    conclusive: bool = False
    """Whether the first candidate is sound enough to propose as a repair."""
    invalid: int = 0
    repaired: int = 0
    repaired_rows: list[int] = field(default_factory=list)
    columns: list[Column] = field(default_factory=list)
    geometry_types: list[str] = field(default_factory=list)
    transformation: Transformation | None = None
    heights: str | None = None
    typical_size_m: float = 0
    match_rate: float | None = None
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    samples: list[dict[str, str]] = field(default_factory=list)
    """The first offending rows, as text."""

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.checks if not result.passed]

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def features(self) -> int:
        return self.tally.read

    @property
    def reason(self) -> str | None:
        """In a word, why it failed."""
        if self.passed:
            return None
        first = self.failures[0].check
        return str(self.verdict if first is Check.CRS else first)

    @property
    def message(self) -> str:
        counts = [
            result for result in self.checks if result.check in (Check.COMPLETENESS, Check.CRS)
        ]
        return " ".join(result.message for result in self.failures or counts[::-1])

    def to_dict(self) -> dict[str, Any]:
        head = {
            "passed": self.passed,
            "verdict": self.verdict,
            "features": self.features,
            "message": self.message,
        }
        plain: dict[str, Any] = json.loads(json.dumps(head | asdict(self)))
        return plain

    @staticmethod
    def from_dict(stored: dict[str, Any]) -> "Report":
        report: Report = _adapter().validate_python(stored)
        return report


@cache
def _adapter() -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(Report)
