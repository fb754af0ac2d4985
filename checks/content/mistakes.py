"""The mistakes that the content check can name, and what a publisher is asked to do about each."""

from dataclasses import dataclass
from enum import StrEnum

from spatial_assets.checks.core.check import Faults
from spatial_assets.checks.core.explanation import Explanation
from spatial_assets.geo.geometry.arrays import Indices


class Kind(StrEnum):
    """A kind of mistake. Its value is a word for `allow_content`, and part of a finding's id."""

    BLANK = "blank_column"
    EXCHANGED = "exchanged_columns"
    UNIT = "changed_unit"
    SLID = "slid_attributes"
    GARBLED = "garbled_text"
    DOUBLED = "doubled_rows"
    LIMIT = "round_limit"
    GROUND = "missing_ground"
    ROUNDED = "rounded_coordinates"
    HEIGHTS = "heights"


_OR_CONFIRM = "and send the file again, or tell us that this is meant."
# For each kind: the heading for the publisher, the request, and what is said of each row.
_WORDS = {
    Kind.BLANK: (
        "A column has gone mostly blank",
        f"Please check that the export fills that column, {_OR_CONFIRM}",
        "has lost its value",
    ),
    Kind.EXCHANGED: (
        "Two columns have exchanged their values",
        f"Please put each column under its own heading {_OR_CONFIRM}",
        "has two values exchanged",
    ),
    Kind.UNIT: (
        "A column has changed its unit",
        f"Please export the column in its former unit {_OR_CONFIRM}",
        "has a value in another unit",
    ),
    Kind.SLID: (
        "Values are attached to the wrong records",
        "This happens when a spreadsheet sorts some columns apart from the rest, or a .dbf file "
        "apart from its shapes. Please export the layer afresh from its source, and send it.",
        "has another row's values",
    ),
    Kind.GARBLED: (
        "Some letters are garbled",
        "Please export the layer afresh with the text encoding UTF-8, and send it.",
        "has garbled letters",
    ),
    Kind.DOUBLED: (
        "Records are repeated",
        f"Please check that the export was not added to an earlier one, {_OR_CONFIRM}",
        "repeats an earlier row",
    ),
    Kind.LIMIT: (
        "The export seems to stop at a limit",
        f"Please lift the limit on the number of records {_OR_CONFIRM}",
        "",
    ),
    Kind.GROUND: (
        "One part of the area is missing",
        f"Please check that no filter or map window was left on, {_OR_CONFIRM}",
        "",
    ),
    Kind.ROUNDED: (
        "The positions have been rounded",
        f"Please export the coordinates with all their digits {_OR_CONFIRM}",
        "has moved by rounding",
    ),
    Kind.HEIGHTS: (
        "The heights have changed",
        f"Please export the heights as before {_OR_CONFIRM}",
        "has lost or changed its height",
    ),
}


@dataclass(frozen=True)
class Mistake:
    """One mistake that a delivery shows."""

    kind: Kind
    seen: str
    """Plain sentences for the owner and the publisher alike, with a value from before and after."""
    rows: Indices | None = None
    """The positions of the compared rows that show it, or None if it lies in no row that came."""
    columns: tuple[str, ...] = ()
    """The columns that it is in, if it is in particular columns."""
    missing: Faults | None = None
    """The places where rows are missing."""
    is_slight: bool = False
    """Whether it does so little harm that it only earns a warning."""

    @property
    def explanation(self) -> Explanation:
        """The mistake as the publisher is told of it."""
        title, request, _ = _WORDS[self.kind]
        return Explanation(title, self.seen, request)

    @property
    def reason(self) -> str:
        """What is said of each of its rows."""
        where = f" ({', '.join(self.columns)})" if self.columns else ""
        return _WORDS[self.kind][2] + where
