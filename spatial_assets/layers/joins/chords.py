"""Edges cut into short chords in Earth-centred space, which has no antimeridian and no poles."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from spatial_assets.geo.geodesy import Edges, from_space, geodesics_m, norms, to_space
from spatial_assets.geo.geometry.arrays import Floats, Indices, Mask
from spatial_assets.geo.geometry.wkb import Shapes

# The least and the greatest length to which edges are usually cut. A chord of 1 km runs 2 cm below
# the ground.
CHORD_M = (50.0, 1000.0)
# Where there would be more chords than this, they are made longer, since each takes about 250
# bytes in a search.
MOST_CHORDS = 500_000
# Within the limits of `CHORD_M`, edges up to this many times the median length are left whole.
CHORD_EDGES = 4


@dataclass(frozen=True)
class Chords:
    """Straight segments whose ends are Earth-centred x, y and z in metres, of shape (n, 3)."""

    start: Floats
    end: Floats
    owner: Indices
    """The row that each chord belongs to."""

    @classmethod
    def of(cls, shapes: Shapes) -> Self:
        """Cut the edges of shapes in EPSG:4326 into chords. A point is a chord of no length."""
        edges = Edges.of(shapes)
        lengths = norms(to_space(edges.end) - to_space(edges.start))
        usual = np.clip(CHORD_EDGES * np.median(lengths), *CHORD_M) if len(lengths) else CHORD_M[1]
        edges = edges.no_longer_than(max(usual, lengths.sum() / MOST_CHORDS))
        return cls(to_space(edges.start), to_space(edges.end), shapes.owner[edges.run])

    def __len__(self) -> int:
        return len(self.owner)

    def __getitem__(self, which: Indices | Mask) -> Self:
        return type(self)(self.start[which], self.end[which], self.owner[which])

    @property
    def middles(self) -> Floats:
        """The midpoint of each chord."""
        return (self.start + self.end) / 2

    def distances_m(self, others: Self) -> Floats:
        """Return the geodesic distance from each chord to the one at the same index in `others`.

        The two are taken not to cross, so their closest points include one of their four ends.
        """
        a, b, c, d = self.start, self.end, others.start, others.end
        options = [(a, _foot(a, c, d))]
        if (a != b).any():
            options += [(b, _foot(b, c, d)), (_foot(c, a, b), c), (_foot(d, a, b), d)]
        ends = np.array(options)
        best = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=2).argmin(axis=0)
        here, there = (from_space(ends[best, side, np.arange(len(self))]) for side in (0, 1))
        return geodesics_m(here, there)


def _foot(points: Floats, start: Floats, end: Floats) -> Floats:
    """Return, for each point, the nearest point on the chord at the same index."""
    along = end - start
    share = ((points - start) * along).sum(axis=1) / np.maximum((along**2).sum(axis=1), 1e-18)
    return np.asarray(start + np.clip(share, 0, 1)[:, None] * along)
