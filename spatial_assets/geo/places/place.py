"""The named place that a layer's `near` setting resolves to."""

from dataclasses import dataclass

from spatial_assets.geo.geometry.extent import Extent

# With its margin, the largest city is smaller than this, and so is Luxembourg.
SMALL_M = 260_000


@dataclass(frozen=True)
class Place:
    """A town, state or country. Each report keeps it, so that a newer gazetteer cannot move it."""

    asked: str
    """The name as the user wrote it."""
    name: str
    extent: Extent
    """The box round the place's towns, with a margin."""
    country: str
    """The country's two-letter code."""
    state: str | None = None

    @property
    def is_small(self) -> bool:
        """Whether the place is so small that a layer named after it may well reach beyond it."""
        return self.extent.diagonal_m < SMALL_M
