"""Whether features lie where their CRS is used, and where their owner expects them."""

import numpy as np

from spatial_assets.geo.geometry.arrays import Bounds, Floats, Mask, as_bounds
from spatial_assets.geo.geometry.extent import Extent
from spatial_assets.geo.proj.interpretation import Interpretation, horizontal
from spatial_assets.geo.proj.shifts import needs_no_shift

# Whole countries are kept in one zone: the Canaries lie 1,200 km outside Spain's UTM zone 30.
FAR_M = 1_500_000.0
# A continental CRS takes in overseas parts, so its margin is this many of its area's shorter side.
FAR_SIDES = 2
# Past this a feature is worth a second look, but only an explanation counts against it.
ASTRAY_M = 50_000.0
# A road may run on past a typed extent, by this share of its diagonal.
OVERHANG = 0.25
# A feature this near to the extent misses it only by rounding.
TOUCHING_M = 1


def area_gaps_m(interpretation: Interpretation, bounds: Bounds) -> Floats:
    """How far each box lies outside the CRS's area of use."""
    area = interpretation.area
    if area and interpretation.method.startswith("Mercator"):  # equally good all round the globe
        area = area._replace(west=-180, east=180)
    if area is None or area.holds_all(bounds):
        return np.zeros(bounds.shape[1])
    return area.gaps_m(bounds)


def far_m(interpretation: Interpretation) -> float:
    """The gap beyond which nobody would choose this CRS."""
    if interpretation.area is None or (
        interpretation.is_geographic and needs_no_shift(horizontal(interpretation.crs))
    ):
        return np.inf  # NAD83 serves for Guam and ETRS89 for Réunion, and does no harm
    return max(FAR_M, FAR_SIDES * min(interpretation.area.sides_m))


def misses(extent: Extent, bounds: Bounds) -> Mask:
    """Which boxes lie wholly outside the extent."""
    return extent.gaps_m(bounds) > TOUCHING_M


def overhangs(extent: Extent, bounds: Bounds) -> Mask:
    """Which boxes reach far out of the extent."""
    reach = np.fmax(extent.gaps_m(as_bounds(bounds[:2])), extent.gaps_m(as_bounds(bounds[2:])))
    return np.asarray(reach > OVERHANG * extent.diagonal_m)
