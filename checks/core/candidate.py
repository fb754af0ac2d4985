"""A CRS that may be the true one of some misplaced rows."""

from dataclasses import dataclass

from spatial_assets.geo.proj.interpretation import (
    Interpretation,
    authority_code,
    label,
)


@dataclass(frozen=True)
class Candidate:
    crs: str
    """What the offending coordinates really are, x first, after swapping them if `swap_axes`."""
    name: str
    swap_axes: bool = False
    wrap: bool = False
    residual_m: float | None = None
    """From the baseline's vertices if `exact`; otherwise between the centres of the extents."""
    exact: bool = False
    equivalents: tuple[str, ...] = ()
    contested: bool = False
    """Whether another fits about as well, and lands further off than a datum would."""
    whereabouts: str | None = None

    @property
    def interpretation(self) -> Interpretation:
        return Interpretation(self.crs, self.swap_axes, self.wrap)

    def __str__(self) -> str:
        code = authority_code(self.crs)
        title = f"{code} ({self.name})" if code else label(self.crs)
        if self.swap_axes:
            title += " with x and y swapped"
        return f"{title} from 0..360" if self.wrap else title
