"""The CRSs in PROJ's database, and how likely a publisher is to use each."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cache

import numpy as np
from pyproj import CRS, Transformer
from pyproj.database import query_crs_info
from pyproj.enums import PJType
from pyproj.exceptions import ProjError

from spatial_assets.geo.geometry.arrays import Bounds, Floats, Points
from spatial_assets.geo.geometry.extent import Extent
from spatial_assets.geo.proj.interpretation import WGS84, horizontal, proj_string

WEB_MERCATOR = "EPSG:3857"

# The terms that make up `Entry.prior`.
USES_WEIGHT = 0.5  # a datum on which many projections were defined is one that many people use
REALISATION_PENALTY = 0.2  # NAD83 before NAD83(2011)
DEFAULT_BONUS = 3  # WGS 84 and Web Mercator are what most software writes
UTM_BONUS = 1  # the usual projection where no national one is wanted
ESRI_PENALTY = 2  # EPSG's code is the better known
SUPERSEDED_PENALTY = 2  # WGS 72 and WGS 66 gave way to WGS 84
OTHER_ORDER_PENALTY = 0.1  # a copy with its axes the other way round is the less known
CODE_PENALTY = 1e-6  # only breaks ties, for the lower code, which tends to be the older
LONG_CODE, LONG_CODE_PENALTY = 10_000, 0.01  # from here on, a code says nothing of age


@dataclass(frozen=True)
class Entry:
    """One CRS of PROJ's database, with a code such as "EPSG:27700" and its area of use."""

    code: str
    name: str
    area: Extent
    is_geographic: bool
    prior: float
    """Roughly the logarithm of how often publishers use the CRS."""

    @property
    def datum(self) -> str:
        """The part of the name that gives the datum, such as "NAD83" in "NAD83 / UTM zone 10N"."""
        return self.name.partition(" / ")[0]

    @property
    def is_modern(self) -> bool:
        """Whether the CRS is on one of the common datums within a few metres of WGS 84."""
        return self.name.startswith(
            ("WGS 84", "NAD83", "ETRS89", "GDA", "SIRGAS", "ITRF", "IGS", "IGb")
        )


@cache
def catalogue() -> dict[str, Entry]:
    """Return EPSG's projected and 2D geographic CRSs, and Esri's projected ones, by code."""
    infos = [
        *query_crs_info("EPSG", [PJType.PROJECTED_CRS, PJType.GEOGRAPHIC_2D_CRS]),
        *query_crs_info("ESRI", [PJType.PROJECTED_CRS]),
    ]
    uses = Counter(info.name.partition(" / ")[0] for info in infos)

    entries = {}
    for info in infos:
        code, datum = f"{info.auth_name}:{info.code}", info.name.partition(" / ")[0]
        prior = USES_WEIGHT * math.log10(uses[datum])
        prior -= REALISATION_PENALTY * ("(" in datum)
        prior += DEFAULT_BONUS * (code in (WGS84, WEB_MERCATOR))
        prior += UTM_BONUS * info.name.startswith("WGS 84 / UTM")
        prior -= ESRI_PENALTY * (info.auth_name != "EPSG")
        prior -= SUPERSEDED_PENALTY * datum.startswith(("WGS 72", "WGS 66"))
        prior -= OTHER_ORDER_PENALTY * info.name.endswith(("(E-N)", "(N-E)"))
        prior -= CODE_PENALTY * int(info.code) if int(info.code) < LONG_CODE else LONG_CODE_PENALTY

        # A family of zones is no CRS, and Esri's spheres are for atlases, not for data.
        if info.area_of_use and "grid system" not in info.name and "Sphere_" not in info.name:
            geographic = info.type == PJType.GEOGRAPHIC_2D_CRS
            entries[code] = Entry(
                code, info.name, Extent(*info.area_of_use.bounds), geographic, prior
            )
    return entries


@cache
def _areas() -> Bounds:
    areas = [entry.area for entry in catalogue().values()]
    return np.array([(a.west, a.south, a.west + a.width, a.north) for a in areas]).T


def gaps_to_areas_m(extent: Extent) -> Floats:
    """Return how far each CRS's area of use lies from the extent, in the catalogue's order."""
    return extent.gaps_m(_areas())


def used_near(extent: Extent, margin_m: float, authority: str = "EPSG") -> list[Entry]:
    """Return an authority's CRSs whose area of use comes within `margin_m` of the extent."""
    gaps = zip(catalogue().values(), gaps_to_areas_m(extent), strict=True)
    return [entry for entry, gap in gaps if gap <= margin_m and entry.code.startswith(authority)]


@cache
def _projection(code: str) -> Transformer | None:
    try:
        return Transformer.from_pipeline(proj_string(CRS.from_user_input(code)))
    except ProjError:
        return None


def rough_lonlat(entry: Entry, points: Points) -> Points:
    """Return points of a CRS as longitude and latitude, with no datum shift.

    This is good to a kilometre, and a hundred times as quick as `Interpretation.to_lonlat`. The
    result is infinite if PROJ cannot invert the projection.
    """
    if entry.is_geographic:
        crs = horizontal(entry.code)
        meridian = crs.prime_meridian
        east = meridian.longitude * float(meridian.unit_conversion_factor) if meridian else 0
        radians: Points = points * crs.axis_info[0].unit_conversion_factor
        return np.asarray(np.degrees(radians + np.array([[east], [0]])))
    projection = _projection(entry.code)
    if projection is None or not projection.has_inverse:
        return np.full_like(points, np.inf)
    x, y = points.tolist()
    return np.array(projection.transform(x, y, direction="INVERSE"))


def rough_numbers(entry: Entry, lonlat: Points) -> Points:
    """Return longitudes and latitudes in a projected CRS, as the inverse of `rough_lonlat`."""
    projection = _projection(entry.code)
    if projection is None:
        return np.full_like(lonlat, np.inf)
    return np.array(projection.transform(*lonlat.tolist()))
