"""Pair the entries of two lists, one with one: equal entries, or the nearest of the same label.

A label is a hash that two entries must share if they are to be paired.
"""

from typing import TYPE_CHECKING

import numpy as np

from spatial_assets.geo.geometry.arrays import Floats, Indices, Keys, Mask, is_in
from spatial_assets.geo.geometry.extent import EARTH_RADIUS_M, in_space
from spatial_assets.geo.hashing import combined
from spatial_assets.resources.diff.artifact import Boxes

if TYPE_CHECKING:
    from scipy.spatial import KDTree

Pairs = tuple[Indices, Indices]
"""The position of each pair's entry in the old list, and that of its entry in the new list."""

# Long lists are worked through this many entries at a time, to bound the memory.
BLOCK = 2**18
# How many old boxes each new box is tried with. That is enough for the few shapes that share a
# centre, and any that miss out get another round.
NEIGHBOURS = 4
# No two boxes are this far apart, so a tree can separate labels along an axis of their own.
_BEYOND_M = 8 * EARTH_RADIUS_M


def blocks(count: int) -> list[slice]:
    """Return slices that cover a list of this length, `BLOCK` entries at a time."""
    return [slice(start, min(start + BLOCK, count)) for start in range(0, count, BLOCK)]


def equals(old: Keys, new: Keys) -> Indices:
    """Return the position of an equal old value for each new value, or -1. None is used twice.

    >>> equals(np.array([7, 3], np.uint64), np.array([3, 3, 7], np.uint64)).tolist()
    [-1, 1, 0]
    """
    shared = min(len(old), len(new))
    stayed = old[:shared] == new[:shared]  # these need no sorting
    olds, news = (_others_sorted(values, stayed) for values in (old, new))
    partners = np.arange(len(new))
    partners[news] = -1

    old, new = old[olds], new[news]
    for block in blocks(len(new) if len(old) else 0):
        repeats = np.arange(block.start, block.stop) - np.searchsorted(new, new[block])
        at = np.searchsorted(old, new[block]) + repeats
        found = (at < len(old)) & (old.take(at, mode="clip") == new[block])
        partners[news[block][found]] = olds[at[found]]
    return partners


def left_over(count: int, partners: Indices) -> Indices:
    """Return the positions, among `count` old entries, of those that are nobody's partner."""
    is_left = np.ones(count + 1, bool)
    is_left[partners] = False  # -1 falls on the spare entry at the end
    return np.flatnonzero(is_left[:-1])


def _others_sorted(values: Keys, stayed: Mask) -> Indices:
    others = np.flatnonzero(~np.pad(stayed, (0, len(values) - len(stayed))))
    return others[np.argsort(values[others])]


def copy_numbers(values: Keys) -> Keys:
    """Return how many times each value has come earlier in the list.

    >>> copy_numbers(np.array([7, 3, 7, 7], np.uint64)).tolist()
    [0, 0, 1, 2]
    """
    order, numbers = np.argsort(values, kind="stable"), np.empty_like(values)
    ascending = values[order]
    numbers[order] = np.arange(len(values)) - np.searchsorted(ascending, ascending)
    return numbers


def are_single(values: Keys) -> Mask:
    """Return which values come only once in the list."""
    ascending = np.sort(values)
    return ~among(values, ascending[1:][ascending[1:] == ascending[:-1]])


def among(values: Keys, others: Keys) -> Mask:
    """Return which values are among the others, like `np.isin` but with no joint sort."""
    return is_in(values, np.sort(others))


def near_pairs(old_labels: Keys, old: Boxes, new_labels: Keys, new: Boxes) -> Pairs:
    """Return possible pairs: each new box with the nearest few old boxes of the same label."""
    partners = equals(old_labels, new_labels)
    # A label that is on each side once needs no tree.
    news = np.flatnonzero((partners >= 0) & are_single(new_labels))
    news = news[are_single(old_labels)[partners[news]]]
    found = [(partners[news], news)]

    olds = left_over(len(old_labels), partners[news])
    if len(news := np.flatnonzero(among(new_labels, old_labels[olds]))):
        labels = np.unique(old_labels[olds])
        tree = _tree(_labelled(labels, old_labels[olds], old[:, olds]))
        places = _labelled(labels, new_labels[news], new[:, news])
        _, nearest = tree.query(places, NEIGHBOURS, distance_upper_bound=_BEYOND_M)
        b, rank = np.nonzero(nearest < len(olds))
        found.append((olds[nearest[b, rank]], news[b]))
    return np.concatenate([a for a, _ in found]), np.concatenate([b for _, b in found])


def spacing_m(labels: Keys, boxes: Boxes, which: Indices) -> Floats:
    """Return the metres from each box in `which` to the nearest different box of the same label.

    The distance is infinite if there is no such box.
    """
    known = np.unique(labels[which])
    every = _labelled(known, labels, boxes)
    distinct = copy_numbers(combined([labels, *boxes.view(np.uint64)], len(labels))) == 0
    gaps, _ = _tree(every[distinct]).query(every[which], [2], distance_upper_bound=_BEYOND_M)
    return np.asarray(gaps[:, 0])


def _labelled(known: Keys, labels: Keys, boxes: Boxes) -> Floats:
    """Return boxes as points for a tree, in which those of different labels lie far apart."""
    spans_m = np.nan_to_num(boxes[2])  # which tell concentric shapes apart
    return np.column_stack(
        [in_space(boxes[:2]), spans_m, np.searchsorted(known, labels) * 2 * _BEYOND_M]
    )


def _tree(places: Floats) -> "KDTree":
    from scipy.spatial import KDTree

    return KDTree(places, balanced_tree=False)


def nearest_first(olds: Indices, news: Indices, gaps: Floats) -> Pairs:
    """Choose among possible pairs, the smallest gaps first, so that no entry is in two pairs."""
    chosen = (np.bincount(olds)[olds] == 1) & (np.bincount(news)[news] == 1)
    contested, old_taken, new_taken = np.flatnonzero(~chosen), set(), set()
    for pair in contested[np.argsort(gaps[contested], kind="stable")]:
        if olds[pair] not in old_taken and news[pair] not in new_taken:
            chosen[pair] = True
            old_taken.add(olds[pair])
            new_taken.add(news[pair])
    return olds[chosen], news[chosen]
