"""Another layer of the project, as far as it shows where this one belongs."""

from dataclasses import dataclass

from spatial_assets.geo.footprint import Marks
from spatial_assets.geo.geometry.arrays import Geometries
from spatial_assets.geo.geometry.extent import Extent

# A layer this many degrees wide is a backdrop, and says nothing of where the project is.
WORLD_WIDE = 180


@dataclass(frozen=True)
class Neighbour:
    name: str
    extent: Extent
    vertices: Marks
    sketch: Geometries
    crs: str | None = None
    """The one that it was read in."""
    is_published: bool = True

    @property
    def is_local(self) -> bool:
        return self.extent.width < WORLD_WIDE
