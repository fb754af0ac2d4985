"""Whether features lie where their CRS is used, and where their owner expects them."""

import numpy as np

from spatial_assets.geo.geometry.arrays import Bounds, Floats, Mask, as_bounds
from spatial_assets.geo.geometry.extent import Extent
from spatial_assets.geo.proj.interpretation import Interpretation, horizontal
from spatial_assets.geo.proj.shifts import needs_no_shift

# A feature this far outside a CRS's area of use is too far. The margin is wide because whole
# countries are kept in one zone: the Canaries lie 1,200 km outside Spain's UTM zone 30.
FAR_M = 1_500_000.0
# A continental CRS takes in overseas parts, so its margin is this many of its area's shorter side.
FAR_SIDES = 2
# A feature this far outside the area of use is worth a second look, but it is faulted only if some
# mistake explains its place.
ASTRAY_M = 50_000.0
# A road may run on past the `extent` that the owner typed, by this share of its diagonal.
OVERHANG = 0.25
# A feature this near to the extent misses it only by rounding.
TOUCHING_M = 1


def area_gaps_m(interpretation: Interpretation, bounds: Bounds) -> Floats:
    """Return how far each box lies outside the CRS's area of use, or 0 if the CRS has no area."""
    area = interpretation.area
    if area and interpretation.method.startswith("Mercator"):  # equally good all round the globe
        area = area._replace(west=-180, east=180)
    if area is None or area.holds_all(bounds):
        return np.zeros(bounds.shape[1])
    return area.gaps_m(bounds)


def far_m(interpretation: Interpretation) -> float:
    """Return the distance from the CRS's area of use beyond which nobody would choose the CRS."""
    if interpretation.area is None or (
        interpretation.is_geographic and needs_no_shift(horizontal(interpretation.crs))
    ):
        return np.inf  # NAD83 serves for Guam and ETRS89 for Réunion, and does no harm
    return max(FAR_M, FAR_SIDES * min(interpretation.area.sides_m))


def misses(extent: Extent, bounds: Bounds) -> Mask:
    """Return which boxes lie wholly outside the extent."""
    return extent.gaps_m(bounds) > TOUCHING_M


def overhangs(extent: Extent, bounds: Bounds) -> Mask:
    """Return which boxes reach far out of the extent, at their south-west or north-east corner."""
    reach = np.fmax(extent.gaps_m(as_bounds(bounds[:2])), extent.gaps_m(as_bounds(bounds[2:])))
    return np.asarray(reach > OVERHANG * extent.diagonal_m)
