"""What `near` resolved to."""

from dataclasses import dataclass

from spatial_assets.geo.geometry.extent import Extent

# With its margin, the largest city is smaller than this, and so is Luxembourg.
SMALL_M = 260_000


@dataclass(frozen=True)
class Place:
    """It is kept in each report, so that a newer gazetteer does not move it."""

    asked: str
    name: str
    extent: Extent
    """With a margin."""
    country: str
    state: str | None = None

    @property
    def is_small(self) -> bool:
        """Whether a layer that is named after it may well be larger than it."""
        return self.extent.diagonal_m < SMALL_M
