"""What the CRS check is told, and what it finds."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum

from checks.crs.candidates import Candidate
from checks.crs.footprint import Footprint
from checks.geometry.arrays import Mask
from checks.geometry.extent import Extent
from checks.verdicts import Verdict


class Cause(StrEnum):
    DECLARATION = "declaration"
    IMPOSSIBLE = "impossible coordinates"
    WRAPPED = "longitudes in 0..360"
    DEGREES = "degrees in a projected CRS"
    PLACEHOLDER = "placeholder at 0, 0"
    FAR = "far from the CRS's area of use"
    MOVED = "moved against the last good version"
    OFFSET = "moved by one common offset"
    UNEXPECTED = "outside the expected extent"


@dataclass(frozen=True)
class Expectation:
    """What is known of a layer besides the delivery itself."""

    extent: Extent | None = None
    baseline: Footprint | None = None
    neighbours: Callable[[], Extent | None] = lambda: None
    """Where the project's other layers lie. Only asked as a last resort."""
    familiar: tuple[str, ...] = ()
    accepted: bool = False
    """A person has vouched for the delivery, so only the impossible counts against it."""


@dataclass(frozen=True)
class Misplacement:
    verdict: Verdict
    cause: Cause
    rows: Mask
    candidates: list[Candidate] = field(default_factory=list)
    reference: str | None = None
    """What the candidates were compared with."""
    distance_m: float | None = None


@dataclass(frozen=True)
class Diagnosis:
    findings: list[Misplacement]
    """Gravest first. No row is in two."""
    located: int

    @property
    def verdict(self) -> Verdict:
        return self.findings[0].verdict if self.findings else Verdict.OK

    @property
    def candidates(self) -> list[Candidate]:
        return self.findings[0].candidates if self.findings else []

    @property
    def offending(self) -> int:
        return sum(int(finding.rows.sum()) for finding in self.findings)

    @property
    def outside_expected(self) -> int:
        """Those of the offending rows that only a stale extent may be faulting."""
        return sum(
            int(f.rows.sum()) for f in self.findings if f.verdict is Verdict.OUTSIDE_EXPECTED
        )

    @property
    def sustained(self) -> bool:
        """Whether the export has changed, as opposed to a few records being wrong."""
        if not self.findings or self.findings[0].cause is Cause.PLACEHOLDER:
            return False
        count = int(self.findings[0].rows.sum())
        many = count >= 3 and count >= 0.05 * self.located
        return count == self.located or many or (count >= 100 and bool(self.candidates))
