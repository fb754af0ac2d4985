"""A layer of wells near Cologne, with the kinds of column that real layers have."""

import numpy as np
import shapely

from tests.support.shapes import scatter

_COUNT = 1200
_chance = np.random.default_rng(4)
WELLS = scatter(_COUNT, (6.8, 50.8, 7.4, 51.1))[["geometry"]].assign(
    name=[f"Mühle {number:x} Süd" for number in _chance.permutation(_COUNT)],
    depth=_chance.uniform(5, 400, _COUNT).round(2),
    flow=_chance.gamma(2, 10, _COUNT).round(1),
    use=_chance.choice(["farm", "town", "none"], _COUNT),
)


def moved(frame, move):
    return frame.set_geometry(shapely.transform(frame.geometry.array, move), crs=frame.crs)


def with_heights(frame, heights, crs=None):
    raised = frame.set_geometry(frame.geometry.force_3d(heights))
    return raised.set_crs(crs, allow_override=True) if crs else raised
