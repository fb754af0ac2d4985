"""How well PROJ can take a CRS's datum to WGS 84."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pyproj import CRS, Transformer
from pyproj.aoi import AreaOfInterest
from pyproj.exceptions import ProjError
from pyproj.transformer import TransformerGroup

from checks.crs.interpretation import WGS84, Interpretation, horizontal, to_wgs84
from checks.geometry.arrays import Points, spread
from checks.geometry.extent import Extent

# PROJ chooses an operation for each point, and only tells of the last. So several are asked.
PROBES = 12
# No datum lies further than this from WGS 84.
GREATEST_SHIFT_M = 1500.0
# The ellipsoids of WGS 84 and GRS 80, with tolerances that take in both, and their roundings.
SEMI_MAJOR_M, SEMI_MAJOR_TOLERANCE_M = 6_378_137, 0.01
INVERSE_FLATTENING, INVERSE_FLATTENING_TOLERANCE = 298.25722, 1e-3


@dataclass(frozen=True)
class Transformation:
    operations: tuple[str, ...]
    accuracy_m: float | None
    """That of the least accurate operation; None if one states none."""
    missing_grids: tuple[str, ...]
    ballpark: bool


@lru_cache(maxsize=64)
def _operations(crs: str, extent: Extent | None = None) -> TransformerGroup:
    area: Any = AreaOfInterest(*extent) if extent else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a missing grid is recorded instead
        return TransformerGroup(horizontal(crs), WGS84, always_xy=True, area_of_interest=area)


def _is_ballpark(transformer: Transformer) -> bool:
    return "ballpark" in transformer.description.lower()


def has_modern_ellipsoid(crs: CRS) -> bool:
    """WGS 84's or GRS 80's. Their datums nearly all lie within a metre or two of WGS 84."""
    ellipsoid = crs.ellipsoid
    return (
        ellipsoid is not None
        and abs(ellipsoid.semi_major_metre - SEMI_MAJOR_M) < SEMI_MAJOR_TOLERANCE_M
        and abs(ellipsoid.inverse_flattening - INVERSE_FLATTENING) < INVERSE_FLATTENING_TOLERANCE
    )


def lacks_shift(crs: str) -> bool:
    """Whether PROJ could only ignore the datum, which costs up to hundreds of metres."""
    if has_modern_ellipsoid(horizontal(crs)):
        return False
    return all(map(_is_ballpark, _operations(crs).transformers))


def missing_grids(crs: str, extent: Extent | None = None) -> tuple[str, ...]:
    """The grids that the best operation needs and this machine lacks."""
    group = _operations(crs, extent)
    if group.best_available or not group.unavailable_operations:
        return ()
    return tuple(g.short_name for g in group.unavailable_operations[0].grids if not g.available)


def transformation(
    interpretation: Interpretation, points: Points, extent: Extent | None
) -> Transformation:
    """What PROJ used for these points."""
    if interpretation.is_wgs84:
        return Transformation(("none",), 0.0, (), ballpark=False)
    transformer = to_wgs84(interpretation.crs)
    used: dict[str, Transformer] = {}
    for x, y in interpretation.oriented(spread(points, PROBES)).T.tolist():
        transformer.transform(x, y)
        operation = transformer
        with suppress(ProjError):  # raised where there was no choice to make
            operation = transformer.get_last_used_operation()
        steps = [step for step in operation.description.split(" + ") if "axis order" not in step]
        used[" + ".join(steps)] = operation
    accuracies = [operation.accuracy for operation in used.values()]
    return Transformation(
        operations=tuple(used),
        accuracy_m=max(accuracies) if accuracies and min(accuracies) >= 0 else None,
        missing_grids=missing_grids(interpretation.crs, extent),
        ballpark=any(map(_is_ballpark, used.values())),
    )


@lru_cache(maxsize=512)
def heights(crs: str) -> str | None:
    """The datum and unit of Z, which EPSG:4326 has no way to say."""
    parsed = CRS.from_user_input(crs)
    if len(parsed.axis_info) < 3:
        return None
    vertical = parsed.sub_crs_list[-1].name if parsed.is_compound else "ellipsoidal height"
    return f"{vertical}, in {parsed.axis_info[2].unit_name}"
