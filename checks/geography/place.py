"""What `near` resolved to."""

from dataclasses import dataclass

from checks.geometry.extent import Extent


@dataclass(frozen=True)
class Place:
    """It is kept in each report, so that a newer gazetteer does not move it."""

    asked: str
    name: str
    extent: Extent
    """With a margin."""
    country: str
    state: str | None = None
    is_town: bool = False
