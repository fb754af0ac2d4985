"""What a CRS says of Z. Heights are published as they came, so versions must agree on this."""

from functools import lru_cache
from typing import NamedTuple

from pyproj import CRS
from pyproj.database import get_units_map

from spatial_assets.geo.proj.interpretation import parse, unbound

_BETWEEN, _DEPTH = ", in ", "depth"


class Heights(NamedTuple):
    """The vertical CRS of a layer's Z, and its unit. A report stores them as `str` gives them.

    >>> print(feet := Heights.of("EPSG:6339+6360"))
    NAVD88 height (ftUS), in US survey foot
    >>> Heights.parse(str(feet)) == feet, round(feet.up_m, 4), Heights.of("EPSG:6339")
    (True, 0.3048, None)
    """

    name: str
    unit: str

    def __str__(self) -> str:
        return f"{self.name}{_BETWEEN}{self.unit}"

    @staticmethod
    @lru_cache(maxsize=512)
    def of(crs: str) -> "Heights | None":
        """Return the heights of a CRS, or None if it has no Z."""
        parsed = unbound(parse(crs))
        if len(parsed.axis_info) < 3:
            return None
        if not parsed.is_compound:
            return Heights("ellipsoidal height", parsed.axis_info[2].unit_name)
        # Esri and EPSG have different names for the same vertical CRS.
        vertical = unbound(parsed.sub_crs_list[-1])
        if code := vertical.to_epsg():
            vertical = CRS.from_epsg(code)
        name, axis = vertical.name, vertical.axis_info[0]
        if axis.direction == "down" and _DEPTH not in name.lower():
            name += f" {_DEPTH}"
        return Heights(name, axis.unit_name)

    @staticmethod
    def parse(stored: str | None) -> "Heights | None":
        """Return the heights that a report has stored, or None if it has none."""
        return Heights(*stored.rsplit(_BETWEEN, 1)) if stored else None

    @property
    def up_m(self) -> float:
        """How many metres upwards one unit of Z is. That is negative for a depth.

        A unit that PROJ does not know is taken for the metre.
        """
        units = {name.lower(): unit for name, unit in get_units_map(category="linear").items()}
        known = units.get(self.unit.lower())
        sign = -1 if _DEPTH in self.name.lower() else 1
        return sign * (known.conv_factor if known else 1)
