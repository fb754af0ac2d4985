"""Runs of vertices that lie end to end, such as rings and lines."""

from functools import cached_property

import numpy as np

from spatial_assets.geo.geometry.arrays import Indices


class Runs:
    """A base for arrays of runs, each a point, line or ring. A feature's runs follow each other."""

    size: Indices
    """The number of vertices in each run."""
    owner: Indices
    """The position of the feature that each run belongs to."""

    @cached_property
    def first(self) -> Indices:
        """The position of each run's first vertex."""
        return np.cumsum(self.size) - self.size

    @cached_property
    def last(self) -> Indices:
        """The position of each run's last vertex."""
        return self.first + self.size - 1

    @cached_property
    def leading(self) -> Indices:
        """The first run of each feature that has any."""
        return np.flatnonzero(np.diff(self.owner, prepend=-1))

    def run_of(self, vertices: Indices) -> Indices:
        """Return the run that each of these vertices belongs to."""
        return np.searchsorted(self.first, vertices, "right") - 1 if len(vertices) else vertices
