"""Whether two datasets hold the same features, or at least cover the same ground."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyproj.exceptions import CRSError
from scipy.spatial import KDTree

from spatial_assets.geo.geometry.arrays import MAJORITY, SCRAMBLE, Bounds, Points, total_bounds
from spatial_assets.geo.proj.domain import outside_degrees
from spatial_assets.geo.proj.interpretation import Interpretation, is_placeholder
from spatial_assets.resources.errors import DeliveryError
from spatial_assets.resources.formats.core.features import GEOMETRY, ReadOptions
from spatial_assets.resources.formats.core.plain_shapes import plain_shapes
from spatial_assets.resources.formats.reading import open_features

SAMPLE = 20_000  # features, which bounds the memory
# A feature has stayed put if it moved by less than this share of the way to its neighbour. Of
# unrelated points, one in a hundred is that close by chance.
STAYED = 0.1
# The boxes round neighbouring counties overlap a little.
LEAST_OVERLAP = 0.25
# On the same ground, half of all features have their nearest neighbour in the other dataset. On
# different ground only those along the border do. Fewer features than this mix by luck alone.
LEAST_MIXING, FEWEST_TO_MIX = 0.2, 20


class Likeness(Enum):
    """How alike two datasets are in where their features lie. Attributes are not compared."""

    SAME_FEATURES = auto()
    SAME_GROUND = auto()
    OTHER_GROUND = auto()


@dataclass(frozen=True)
class CoveredArea:
    """Where a dataset's features lie, from a sample of them."""

    bounds: Bounds
    """The bounding box of each sampled feature, in random order."""
    crs: str | None

    @classmethod
    def of(cls, path: Path, options: ReadOptions, scratch: Path) -> Self | None:
        """Read a dataset, and sample the bounds of its features.

        Return None if it has no geometry or cannot be read, which is for the gate to report.
        """
        sample = np.empty((4, 0))
        try:
            with open_features(path, options, scratch) as features:
                for batch in features.batches:
                    sample = _sampled(np.hstack([sample, _bounds(batch[GEOMETRY])]))
            crs = None if features.crs is None or is_placeholder(features.crs) else features.crs
        except (DeliveryError, CRSError):
            return None
        return cls(sample, crs) if sample.size else None

    @property
    def centres(self) -> Points:
        """The centre of each sampled feature's bounding box."""
        return (self.bounds[:2] + self.bounds[2:]) / 2

    def in_degrees(self) -> Self:
        """Return the sample with its bounds in degrees, less any that are not on Earth.

        The sample must have a CRS. Its `crs` field is left as it was.
        """
        assert self.crs
        to_lonlat = Interpretation(self.crs).to_lonlat
        corners = np.stack([to_lonlat(self.bounds[:2]), to_lonlat(self.bounds[2:])])
        low, high = corners.min(axis=0), corners.max(axis=0)
        on_earth = np.isfinite(low + high).all(axis=0) & ~outside_degrees(low)
        return replace(self, bounds=np.vstack([low, high])[:, on_earth])


def _bounds(wkb: pa.Array) -> Bounds:
    shapes, _ = plain_shapes(wkb)
    return shapes.bounds()


def _sampled(bounds: Bounds) -> Bounds:
    """Return at most `SAMPLE` of the boxes.

    They are chosen by a hash of the box, so two files that share features choose the same ones.
    """
    bounds = bounds[:, np.isfinite(bounds).all(axis=0)]
    hashes: NDArray[np.uint64] = np.zeros(bounds.shape[1], np.uint64)
    for side in bounds.view(np.uint64):
        hashes = (hashes ^ side ^ (hashes >> np.uint64(32))) * SCRAMBLE
    return bounds[:, np.unique(hashes, return_index=True)[1][:SAMPLE]]


def likeness(one: CoveredArea, other: CoveredArea) -> Likeness | None:
    """Return whether two datasets hold the same features, or cover the same or different ground.

    Return None if just one of them lies nowhere on Earth: its CRS label is wrong, and the gate can
    say what is right.
    """
    if one.crs and other.crs:
        placed = one.in_degrees(), other.in_degrees()
        if any(ground.bounds.size for ground in placed):  # else both need the same `override`
            one, other = placed

    fewer, more = sorted((one, other), key=lambda ground: ground.bounds.size)
    if not fewer.bounds.size:
        return None
    if _share_in_place(fewer, more) > MAJORITY:
        return Likeness.SAME_FEATURES
    if _boxes_are_apart(fewer, more) or _keep_to_themselves(fewer, more):
        return Likeness.OTHER_GROUND
    return Likeness.SAME_GROUND


def _distances(points: Points, to: Points, nth: int = 1) -> NDArray[np.float64]:
    """Return the distance from each point to its `nth` nearest point of `to`."""
    return np.asarray(KDTree(to.T).query(points.T, [nth])[0][:, 0])


def _share_in_place(fewer: CoveredArea, more: CoveredArea) -> float:
    """Return the share of the smaller sample's features that the other has in the same place."""
    low, high = total_bounds(fewer.bounds).reshape(2, 2)
    spacing = np.minimum(_distances(fewer.centres, fewer.centres, 2), np.hypot(*(high - low)))
    return float(np.mean(_distances(fewer.centres, more.centres) <= STAYED * spacing))


def _boxes_are_apart(one: CoveredArea, other: CoveredArea) -> bool:
    """Whether the boxes round the two samples overlap by less than `LEAST_OVERLAP` of the smaller.

    A lone point is never apart: it has no area, and may be one thing that moves.
    """
    boxes = np.hstack([total_bounds(one.bounds), total_bounds(other.bounds)])
    shared = np.maximum(boxes[2:].min(axis=1) - boxes[:2].max(axis=1), 0).prod()
    return bool(shared < LEAST_OVERLAP * (boxes[2:] - boxes[:2]).prod(axis=0).min())


def _keep_to_themselves(fewer: CoveredArea, more: CoveredArea) -> bool:
    """Whether few features have their nearest neighbour in the other dataset.

    This tells a town from the county round it, whose box holds the town's.
    """
    count = fewer.bounds.shape[1]
    if count < FEWEST_TO_MIX:
        return False
    both = np.hstack([fewer.centres, more.centres[:, :count]]).T
    neighbours = KDTree(both).query(both, [2])[1][:, 0]
    is_first = np.arange(len(both)) < count
    return bool(np.mean(is_first != is_first[neighbours]) < LEAST_MIXING)
