"""Another layer of the project, as far as it shows where this one belongs."""

from dataclasses import dataclass

from spatial_assets.geo.footprint import Marks
from spatial_assets.geo.geometry.arrays import Geometries
from spatial_assets.geo.geometry.extent import Extent

# A layer this many degrees wide is a backdrop, and says nothing of where the project is.
WORLD_WIDE = 180


@dataclass(frozen=True)
class Neighbour:
    """Another source, with which a first delivery is compared since it has no baseline."""

    name: str
    extent: Extent
    vertices: Marks
    """A sample of its vertices, which is empty if only its extent is known."""
    sketch: Geometries
    """A simplified sample of its features, for maps."""
    crs: str | None = None
    """The CRS that it was read in."""
    is_published: bool = True

    @property
    def is_local(self) -> bool:
        """Whether it is narrow enough to show where the project is, unlike a world backdrop."""
        return self.extent.width < WORLD_WIDE
