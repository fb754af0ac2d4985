"""What the CRS check is told, and what it finds."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from spatial_assets.checks.core.candidate import Candidate
from spatial_assets.checks.core.caution import Caution
from spatial_assets.checks.core.comparison import Comparison
from spatial_assets.checks.core.neighbour import Neighbour
from spatial_assets.checks.core.verdicts import SUSTAINED_ROWS, SUSTAINED_SHARE, Verdict
from spatial_assets.checks.crs.stated_positions import Stated
from spatial_assets.geo.footprint import Footprint
from spatial_assets.geo.geometry.arrays import Mask
from spatial_assets.geo.geometry.extent import Extent
from spatial_assets.geo.places.place import Place
from spatial_assets.geo.proj.interpretation import Interpretation

# So many rows that one CRS explains are no accident, however large the layer.
EXPLAINED_ROWS = 100


class Cause(StrEnum):
    """The kind of evidence that rows are misplaced. Its value is part of a finding's id."""

    DECLARATION = "declaration"
    IMPOSSIBLE = "impossible coordinates"
    WRAPPED = "longitudes in 0..360"
    DEGREES = "degrees in a projected CRS"
    PLACEHOLDER = "placeholder at 0, 0"
    FAR = "far from the CRS's area of use"
    MOVED = "moved against the last good version"
    OFFSET = "moved by one common offset"
    SHIFTED = "moved together"
    COLUMNS = "not where its own columns say"
    BESIDE = "at odds with a layer beside it"
    UNEXPECTED = "outside the expected extent"
    FOREIGN_DATUM = "far from where its datum is used"
    UNSURE_AXES = "the axes may be swapped"


@dataclass(frozen=True)
class Expectation:
    """What is known of a layer besides the delivery itself."""

    extent: Extent | None = None
    near: Place | None = None
    baseline: Footprint | None = None
    repaired_as: Interpretation | None = None
    """How a person had the baseline read, if it bore this delivery's label."""
    labelled: Interpretation | None = None
    """The delivery's own label, if a person has put that aside."""
    is_first: bool = False
    """Whether there is no good version to compare with, so that first evidence must serve."""
    stated: Callable[[], Iterable[Stated]] = tuple
    """A function that gives the positions in the delivery's own columns of coordinates."""
    neighbours: Callable[[], Sequence[Neighbour]] = tuple
    comparison: Callable[[], Comparison | None] = lambda: None
    """A function that gives the rows beside the baseline's, unless they may all move together."""
    familiar: tuple[str, ...] = ()
    """The CRSs that the layer is known by: the baseline's, the promised and the overridden."""
    is_waived: Callable[[Cause, Mask | None], bool] = lambda cause, rows: False
    """Whether a person has let a cause pass in exactly these rows, or in any rows if given None."""


@dataclass(frozen=True)
class Misplacement:
    """Some rows that are misplaced for one cause, and the CRSs that would put them right."""

    verdict: Verdict
    cause: Cause
    rows: Mask
    candidates: list[Candidate] = field(default_factory=list)
    reference: str | None = None
    """What the candidates were compared with."""
    distance_m: float | None = None
    """How far the rows are out of place, if that is known."""
    in_words: str | None = None
    """A sentence that explains the rows, where no one CRS explains them all."""
    neighbour: Neighbour | None = None
    """The layer that the best candidate puts the rows on."""
    blames_reference: bool = False
    """Whether what the rows were compared with is the likelier to be wrong."""
    clears_reference: bool = False
    """Whether `extent` or `near` sides with what the rows were compared with."""
    rests_on_extent: bool = False
    """Whether a stale `extent` or `near` would explain it as well."""
    is_repeat: bool = False
    """Whether the baseline came with the same fault, and was repaired."""


@dataclass(frozen=True)
class Diagnosis:
    """All that the CRS check found in one delivery or build."""

    findings: list[Misplacement]
    """The misplacements that are not waived, gravest first. No row is in two."""
    located: int
    """How many rows have a geometry."""
    accepted: list[Misplacement] = field(default_factory=list)
    """The misplacements that a person has waived."""
    tolerated: dict[Cause, Mask | None] = field(default_factory=dict)
    """What would be a fault if nothing vouched for it: each cause's rows, or None for any rows."""
    warnings: list[Caution] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        """The verdict of the gravest finding, or `OK` if there is none."""
        return self.findings[0].verdict if self.findings else Verdict.OK

    @property
    def candidates(self) -> list[Candidate]:
        """The CRSs that may explain the gravest finding, likeliest first."""
        return self.findings[0].candidates if self.findings else []

    @property
    def offending(self) -> int:
        """The number of rows in all the findings."""
        return sum(int(finding.rows.sum()) for finding in self.findings)

    @property
    def outside_expected(self) -> int:
        """The number of offending rows whose only fault may be a stale `extent` or `near`."""
        return sum(
            int(f.rows.sum()) for f in self.findings if f.verdict is Verdict.OUTSIDE_EXPECTED
        )

    @property
    def sustained(self) -> bool:
        """Whether the export has changed, as opposed to a few records being wrong."""
        if not self.findings or self.findings[0].cause is Cause.PLACEHOLDER:
            return False
        count = int(self.findings[0].rows.sum())
        many = count >= SUSTAINED_ROWS and count >= SUSTAINED_SHARE * self.located
        return count == self.located or many or (count >= EXPLAINED_ROWS and bool(self.candidates))
