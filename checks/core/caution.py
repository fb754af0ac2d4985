"""A warning about a delivery or a build: something worth a look, which stops nothing."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Caution:
    """One warning, in the words of each of its audiences."""

    message: str
    """The warning for the layer's owner. It may name settings and other layers."""
    for_publisher: str | None = None
    """The warning in plain words, or None unless it is about the delivery alone."""
    guesses_at_row: bool = False
    """Whether it rests on a guess at which row was which. A layer's key replaces such guesses."""


def since_last_version(fact: str, *, guesses_at_row: bool = False) -> Caution:
    """Return a warning that something has happened since the baseline.

    >>> since_last_version("Row 3 has moved").for_publisher
    'Row 3 has moved since the last delivery that we used.'
    """
    return Caution(
        f"{fact} since the last good version.",
        f"{fact} since the last delivery that we used.",
        guesses_at_row,
    )


def for_everyone(message: str) -> Caution:
    """Return a warning whose one wording suits the publisher too."""
    return Caution(message, message)
