"""The commonest mistakes as plain arithmetic, which costs a clean delivery nothing to try."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from checks.arrays import Points
from checks.frames import Frame

Placement: TypeAlias = Callable[[Points], Points]
"""Takes delivered numbers to longitude and latitude."""

FOOT_M = 1200 / 3937
SOUTHERN_FALSE_NORTHING_M = 10_000_000


def swapped(frame: Frame) -> Frame:
    return replace(frame, swap_axes=not frame.swap_axes)


def in_other_unit(frame: Frame) -> Placement:
    scale = 1 / FOOT_M if frame.unit_m < 0.5 else FOOT_M
    return lambda points: frame.place(points * scale)


def slips(frame: Frame) -> list[Placement]:
    """Where points would land with their axes, unit, zone or hemisphere put right."""

    def in_zone(degrees: float) -> Placement:
        return lambda points: frame.place(points) + np.array([[degrees], [0]])

    def in_hemisphere(northing: float) -> Placement:
        return lambda points: frame.place(points + np.array([[0], [northing]]))

    found: list[Placement] = [swapped(frame).place]
    if not frame.is_geographic:
        found.append(in_other_unit(frame))
    if frame.method == "Transverse Mercator":
        found += [in_zone(degrees) for degrees in (-6, 6, -3, 3, -12, 12)]
        found += [in_hemisphere(sign * SOUTHERN_FALSE_NORTHING_M) for sign in (-1, 1)]
    return found


def sign_slips(frame: Frame) -> list[Placement]:
    """Where degrees would land with a lost minus sign restored. No CRS does that."""

    def mirrored(x: int, y: int) -> Placement:
        return lambda points: frame.place(points * np.array([[x], [y]]))

    return [mirrored(-1, 1), mirrored(1, -1)] if frame.is_geographic else []
