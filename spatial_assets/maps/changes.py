"""The map of the rows that a version added, removed, moved and edited."""

from dataclasses import replace

import numpy as np

from spatial_assets.geo.geometry.arrays import spread
from spatial_assets.maps.backdrop import backdrop
from spatial_assets.maps.drawing import Overlay
from spatial_assets.maps.scenes import AMBER, BLUE, GREEN, RED, Scene, extent_of, thinned
from spatial_assets.maps.views import View
from spatial_assets.resources.diff.comparison import Diff

TITLE = "Where rows changed"
PALE = "#c3cad1"
# Of a larger change, an even sample of this many rows is placed, and then thinned.
MOST_PLACED = 50_000


def scene_of_changes(diff: Diff, of_version: Scene) -> Scene:
    """Return a scene with a dot for each changed row, drawn over the version's own first map.

    It has no map if no changed row has a place.
    """
    old, new = diff.sides.old, diff.sides.new
    kinds = (
        ("Edited", BLUE, new, np.flatnonzero(diff.edited & ~diff.moved)),
        ("Moved", AMBER, new, np.flatnonzero(diff.moved)),
        ("Added", GREEN, new, np.flatnonzero(diff.partners < 0)),
        ("Removed", RED, old, diff.removed),
    )
    changes = [
        Overlay(
            f"{kind} ({len(rows):,})",
            colour,
            thinned(side.boxes(spread(rows, MOST_PLACED))[:2]),
            1.2,
            is_fault=side is old,  # square, so that it differs from "added" without colour
        )
        for kind, colour, side, rows in kinds
        if len(rows)
    ]
    if not of_version.backdrops or (changed := extent_of(changes)) is None:
        return Scene([], [])

    layer = replace(of_version.overlays[0], label="The layer", colour=PALE)
    overlays, usual = [layer, *changes], of_version.backdrops[0]
    if usual.view.holds(changed):
        return Scene([replace(usual, view=replace(usual.view, title=TITLE))], overlays)
    return Scene([backdrop(View(TITLE, extent_of(overlays) or changed))], overlays)
