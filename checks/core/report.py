"""Everything that the gate found, in a form that can be stored and printed."""

import json
from dataclasses import asdict, dataclass, field
from functools import cache
from typing import Any

import numpy as np

from spatial_assets.checks.core.candidate import Candidate
from spatial_assets.checks.core.caution import Caution
from spatial_assets.checks.core.columns import Column
from spatial_assets.checks.core.corrected import Corrected
from spatial_assets.checks.core.explanation import Explanation
from spatial_assets.checks.core.numbering import Numbering
from spatial_assets.checks.core.parts import Part
from spatial_assets.checks.core.tally import Tally
from spatial_assets.checks.core.verdicts import Verdict
from spatial_assets.geo.geometry.arrays import Mask
from spatial_assets.geo.geometry.extent import Extent
from spatial_assets.geo.places.place import Place
from spatial_assets.geo.proj.datum import Transformation

CRS_DOMAIN, CONTENT = "crs_domain", "content"
MOST_LISTED_ROWS = 1000
# A report that passed is summed up by these checks.
_HEADLINES = ("completeness", CRS_DOMAIN)


def numbered(rows: Mask, numbering: Numbering | None = None) -> list[int]:
    """Return the numbers in the delivery, from 1, of the first `MOST_LISTED_ROWS` of these rows."""
    return (numbering or Numbering()).of(np.flatnonzero(rows)[:MOST_LISTED_ROWS])


@dataclass(frozen=True)
class CheckResult:
    """The outcome of one check, once waivers have been applied and rows set aside."""

    check: str
    passed: bool
    message: str
    acceptable: bool = True
    """Whether a person may overrule a failure."""
    findings: list[str] = field(default_factory=list)
    """The ids of what failed, which is what an `accept` waives."""
    figures: dict[str, int | float | str] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    """By check and cause, what in layers.yaml would let such findings pass for good."""
    is_warning: bool = False
    """Whether the check has `passed`, but its message tells of something that is wrong."""
    warned_rows: list[int] = field(default_factory=list)
    """The numbers of the first rows that the message warns of."""


@dataclass(frozen=True)
class Report:
    """The outcome of one validation. `docs/cli.md` describes the fields of `to_dict()`."""

    checks: list[CheckResult]
    tally: Tally
    verdict: Verdict = Verdict.OK
    declared_crs: str | None = None
    read_as: str | None = None
    """The CRS that the numbers were read in: after `crs`, `override` and any repair."""
    definition: str | None = None
    """The definition of `read_as`, if that CRS has no code."""
    bounds: tuple[float, float, float, float] | None = None
    """The west, south, east and north of the numbers as delivered."""
    extent: Extent | None = None
    """The extent of the features as they were placed, in degrees."""
    whereabouts: str | None = None
    """Where the features land, in words; or the misplaced features, if there are any.

    It is not worked out for a redelivery that passes.
    """
    near: Place | None = None
    offending: int = 0
    """How many rows are misplaced."""
    offending_rows: list[int] = field(default_factory=list)
    out_of_domain: int = 0
    outside_expected: int = 0
    sustained: bool = False
    """Whether the export has changed, as opposed to a few records being misplaced."""
    cause: str | None = None
    candidates: list[Candidate] = field(default_factory=list)
    conclusive: bool = False
    """Whether the first candidate is sound enough to propose as a repair."""
    misconverted: bool = False
    """Whether there is a fault that no repair undoes, such as a conversion from the wrong CRS."""
    beside: str | None = None
    """The neighbour that the first candidate puts the rows on."""
    beside_is_right: bool = False
    """Whether the layer's own `extent` or `near` shows that it belongs on that neighbour."""
    override: dict[str, str | bool] | None = None
    """The setting that would repair the layer for good, if the last version had the same fault."""
    xy_headings: tuple[str, str] | None = None
    """A table's columns X and Y, if X may be the northing and the axes are at fault."""
    unshiftable: str | None = None
    """The PROJ string of its CRS, if the delivery's datum has no shift that PROJ can apply."""
    needs_grid: bool = False
    """Whether a datum grid would give that shift."""
    invalid: int = 0
    repaired: int = 0
    """How many invalid geometries were made valid."""
    repaired_rows: list[int] = field(default_factory=list)
    columns: list[Column] = field(default_factory=list)
    key: list[str] = field(default_factory=list)
    """The layer's `key` at the time."""
    date_orders: dict[str, str] = field(default_factory=dict)
    """Whether the day or the month came first, by the delivered name of each column of dates."""
    parts: list[Part] = field(default_factory=list)
    geometry_types: list[str] = field(default_factory=list)
    transformation: Transformation | None = None
    grids: dict[str, str] = field(default_factory=dict)
    """The hashes of the pinned grids that apply to the layer, by name."""
    heights: str | None = None
    """The vertical CRS and the unit of Z, as `Heights` gives them, if they are known."""
    typical_size_m: float = 0
    match_rate: float | None = None
    changes: dict[str, int] | None = None
    """Against its baseline: how many rows were added, removed, moved, edited and unchanged."""
    changed_columns: list[str] = field(default_factory=list)
    """The columns of a delivery in which many of the baseline's rows have another value."""
    gone_share: float | None = None
    """The share of the baseline's rows that a delivery no longer has in their places."""
    corrections: list[Corrected] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    cautions: list[Caution] = field(default_factory=list)
    complaints: list[Explanation] = field(default_factory=list)
    """The explanations for the publisher."""
    faulty: int = 0
    """How many rows any check faults or, if there are none, how many break a warning rule."""
    faulty_rows: list[int] = field(default_factory=list)
    set_aside_without_geometry: list[int] = field(default_factory=list)
    """The positions of the rows that were set aside and had no geometry.

    A replay knows the other rows that were set aside by their lack of a mark.
    """
    samples: list[dict[str, str]] = field(default_factory=list)
    """The first offending rows, as text."""
    plain_reasons: list[str] = field(default_factory=list)
    """What is wrong with each of the `samples`, in words for the publisher."""
    waived: list[str] = field(default_factory=list)
    """The waivers that it passed with. An audit replays these, and derived layers inherit them."""

    @property
    def warnings(self) -> list[str]:
        """What is worth a look, in words for the layer's owner."""
        return [caution.message for caution in self.cautions]

    @property
    def failures(self) -> list[CheckResult]:
        """The results of the checks that failed."""
        return [result for result in self.checks if not result.passed]

    @property
    def passed(self) -> bool:
        """Whether every check passed."""
        return not self.failures

    @property
    def is_acceptable(self) -> bool:
        """Whether it failed, and only in ways that a person may overrule."""
        return not self.passed and all(result.acceptable for result in self.failures)

    @property
    def findings(self) -> list[str]:
        """The ids of the findings that made checks fail, which an `accept` would waive."""
        return [finding for result in self.failures for finding in result.findings]

    @property
    def crs_failed(self) -> bool:
        """Whether the `crs_domain` check failed."""
        return any(result.check == CRS_DOMAIN for result in self.failures)

    @property
    def crs(self) -> str | None:
        """`read_as` in a form that PROJ takes, whether or not it has a code."""
        return self.definition or self.read_as

    @property
    def features(self) -> int:
        """The number of rows that were read, without those that `where` left out."""
        return self.tally.read

    @property
    def has_geometry(self) -> bool:
        """False for a table."""
        return self.tally.has_geometry

    @property
    def has_heights(self) -> bool:
        """Whether any of the published geometries has a Z."""
        return any(name.partition(" ")[2].startswith("Z") for name in self.geometry_types)

    @property
    def text_columns(self) -> list[str]:
        """The delivered names of the columns that held text without being declared as text."""
        texts = (c for c in self.columns if c.filled and c.kind == "text" and not c.is_typed)
        return [column.source or column.name for column in texts]

    @property
    def reason(self) -> str | None:
        """The CRS verdict if that check failed, or else the first failed check; None if passed."""
        if self.passed:
            return None
        return str(self.verdict) if self.crs_failed else self.failures[0].check

    @property
    def message(self) -> str:
        """The failed checks' messages, or a summary of the count and the CRS if none failed."""
        results = self.failures or [
            r for name in _HEADLINES for r in self.checks if r.check == name
        ]
        return " ".join(result.message for result in results)

    def to_dict(self) -> dict[str, Any]:
        """Return the report as plain JSON values, with `passed`, `message` and the like added."""
        head = {
            "passed": self.passed,
            "verdict": self.verdict,
            "features": self.features,
            "message": self.message,
            "warnings": self.warnings,
        }
        plain: dict[str, Any] = json.loads(json.dumps(head | asdict(self)))
        return plain

    @staticmethod
    def from_dict(stored: dict[str, Any]) -> "Report":
        """Return the report that `to_dict` stored, in this release or an earlier one."""
        if "cautions" not in stored:  # earlier releases stored only their messages
            stored = stored | {"cautions": [{"message": m} for m in stored.get("warnings", ())]}
        report: Report = _adapter().validate_python(stored)
        return report


@cache
def _adapter() -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(Report)
