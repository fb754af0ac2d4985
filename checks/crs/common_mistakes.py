"""The commonest mistakes as plain arithmetic, which costs a clean delivery nothing to try."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from spatial_assets.geo.geometry.arrays import Points
from spatial_assets.geo.proj.interpretation import Interpretation

ToLonLat: TypeAlias = Callable[[Points], Points]
"""A function that takes delivered numbers to longitude and latitude."""

FOOT_M = 1200 / 3937
# Every kind of foot is shorter than this, and a metre is longer.
LONGEST_FOOT_M = 0.5
SOUTHERN_FALSE_NORTHING_M = 10_000_000
# Degrees to the next UTM zone, the next Gauss-Krüger zone, and the next UTM zone but one.
ZONE_STEPS = (-6, 6, -3, 3, -12, 12)


class Mistake(NamedTuple):
    """A mistake that a publisher may have made, and how to undo it."""

    to_lonlat: ToLonLat
    """Where delivered numbers land with the mistake put right."""
    is_swap: bool = False
    in_words: str | None = None
    """A sentence that describes the mistake, if no CRS stands for it."""


def swapped(interpretation: Interpretation) -> Interpretation:
    """Return the interpretation with its axes the other way round."""
    return replace(interpretation, swap_axes=not interpretation.swap_axes)


def in_other_unit(interpretation: Interpretation) -> ToLonLat:
    """Return a function that places numbers as feet if the CRS has metres, and the reverse."""
    scale = 1 / FOOT_M if interpretation.unit_m < LONGEST_FOOT_M else FOOT_M
    return lambda points: interpretation.to_lonlat(points * scale)


def common_mistakes(interpretation: Interpretation) -> list[Mistake]:
    """Return the mistakes of axis order, unit, zone and hemisphere that this CRS allows."""

    def in_zone(degrees: float) -> ToLonLat:
        return lambda points: interpretation.to_lonlat(points) + np.array([[degrees], [0]])

    def in_hemisphere(northing: float) -> ToLonLat:
        return lambda points: interpretation.to_lonlat(points + np.array([[0], [northing]]))

    found = [Mistake(swapped(interpretation).to_lonlat, is_swap=True)]
    if not interpretation.is_geographic:
        found.append(Mistake(in_other_unit(interpretation)))
    if interpretation.method == "Transverse Mercator":
        found += [Mistake(in_zone(degrees)) for degrees in ZONE_STEPS]
        found += [Mistake(in_hemisphere(sign * SOUTHERN_FALSE_NORTHING_M)) for sign in (-1, 1)]
    return found


def sign_mistakes(interpretation: Interpretation) -> list[Mistake]:
    """Return the mistakes of a wrong sign on longitude or on latitude, which no CRS undoes.

    There are none for a projected CRS.
    """

    def mirrored(x: int, y: int) -> ToLonLat:
        return lambda points: interpretation.to_lonlat(points * np.array([[x], [y]]))

    if not interpretation.is_geographic:
        return []
    words = "The {} has the wrong sign."
    return [
        Mistake(mirrored(-1, 1), in_words=words.format("longitude")),
        Mistake(mirrored(1, -1), in_words=words.format("latitude")),
    ]
