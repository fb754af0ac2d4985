"""A fault, as it is put to a publisher who has no GIS."""

from dataclasses import dataclass

SET_ASIDE = "We have left these records out, and used the rest."
ACCEPTED = "We have looked at this, and used the delivery as it is."
CORRECTED = "We have corrected our own copy, but the fault is still in your file."


@dataclass(frozen=True)
class Explanation:
    """A finding in plain sentences for the publisher, with no settings, commands or identifiers."""

    title: str
    seen: str
    """What is wrong with the delivery."""
    request: str
    """What the publisher is asked to do."""
    handling: str = ""
    """What was done about it, if the delivery was used all the same."""


def some_records(count: int, total: int) -> str:
    """Return words for `count` out of `total` records, with which to begin a sentence.

    >>> some_records(3, 1200), some_records(9, 9), some_records(1, 1)
    ('3 of the 1,200 records', 'All 9 records', 'The one record')
    """
    if count < total:
        return f"{count:,} of the {total:,} records"
    return "The one record" if total == 1 else f"All {total:,} records"


def invalid_shapes(count: int, total: int, faults: str, handling: str = "") -> Explanation:
    """Return the explanation for invalid geometries. `faults` says what is wrong, or is empty."""
    verb = "has" if count == 1 else "have"
    return Explanation(
        "Some shapes are drawn wrongly",
        f"{some_records(count, total)} {verb} a faulty shape{f': {faults}' if faults else ''}. "
        "Areas and overlaps cannot be worked out for such shapes.",
        "Please redraw those shapes, or run your software's tool for repairing geometry, and send "
        "the file again.",
        handling,
    )
