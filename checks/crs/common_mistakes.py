"""The commonest mistakes as plain arithmetic, which costs a clean delivery nothing to try."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from checks.crs.interpretation import Interpretation
from checks.geometry.arrays import Points

Placement: TypeAlias = Callable[[Points], Points]
"""Takes delivered numbers to longitude and latitude."""

FOOT_M = 1200 / 3937
SOUTHERN_FALSE_NORTHING_M = 10_000_000


def swapped(interpretation: Interpretation) -> Interpretation:
    return replace(interpretation, swap_axes=not interpretation.swap_axes)


def in_other_unit(interpretation: Interpretation) -> Placement:
    scale = 1 / FOOT_M if interpretation.unit_m < 0.5 else FOOT_M
    return lambda points: interpretation.to_lonlat(points * scale)


def common_mistakes(interpretation: Interpretation) -> list[Placement]:
    """Where points would land with their axes, unit, zone or hemisphere put right."""

    def in_zone(degrees: float) -> Placement:
        return lambda points: interpretation.to_lonlat(points) + np.array([[degrees], [0]])

    def in_hemisphere(northing: float) -> Placement:
        return lambda points: interpretation.to_lonlat(points + np.array([[0], [northing]]))

    found: list[Placement] = [swapped(interpretation).to_lonlat]
    if not interpretation.is_geographic:
        found.append(in_other_unit(interpretation))
    if interpretation.method == "Transverse Mercator":
        found += [in_zone(degrees) for degrees in (-6, 6, -3, 3, -12, 12)]
        found += [in_hemisphere(sign * SOUTHERN_FALSE_NORTHING_M) for sign in (-1, 1)]
    return found


def sign_mistakes(interpretation: Interpretation) -> list[Placement]:
    """Where degrees would land with a lost minus sign restored. No CRS does that."""

    def mirrored(x: int, y: int) -> Placement:
        return lambda points: interpretation.to_lonlat(points * np.array([[x], [y]]))

    return [mirrored(-1, 1), mirrored(1, -1)] if interpretation.is_geographic else []
