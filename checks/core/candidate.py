"""A CRS that may be the true one of some misplaced rows."""

from dataclasses import dataclass

from spatial_assets.geo.proj.interpretation import (
    Interpretation,
    authority_code,
    label,
)


@dataclass(frozen=True)
class Candidate:
    """One interpretation that would put misplaced rows right, and how well it fits."""

    crs: str
    """The CRS that the offending coordinates are really in, x first, after any `swap_axes`."""
    name: str
    swap_axes: bool = False
    wrap: bool = False
    residual_m: float | None = None
    """How far off it leaves the rows: from known points if `exact`, or else centre to centre.

    The centres are those of the rows' extent and of the extent that they were compared with.
    """
    exact: bool = False
    """Whether it puts the rows on known points, such as the baseline's vertices."""
    equivalents: tuple[str, ...] = ()
    """Other CRSs that put the rows in the same place, to within a few metres."""
    contested: bool = False
    """Whether another CRS fits about as well, and lands further off than a datum would."""
    whereabouts: str | None = None
    """Where it puts the rows, in words."""

    @property
    def interpretation(self) -> Interpretation:
        """The way to read the numbers if this candidate is right."""
        return Interpretation(self.crs, self.swap_axes, self.wrap)

    def __str__(self) -> str:
        code = authority_code(self.crs)
        title = f"{code} ({self.name})" if code else label(self.crs)
        if self.swap_axes:
            title += " with x and y swapped"
        return f"{title} from 0..360" if self.wrap else title
