"""Whether some numbers are their old values times the factor between two units."""

from typing import NamedTuple

import numpy as np

from spatial_assets.checks.core.comparison import LEAST_ROWS
from spatial_assets.geo.geometry.arrays import Floats, Mask

# How many of the second unit make one of the first. Yards and metres are left out, since their
# factor is as small as a rise in prices.
_UNITS = {
    ("metres", "feet"): 3.28084,
    ("square metres", "square feet"): 10.7639,
    ("cubic metres", "cubic feet"): 35.3147,
    ("miles", "kilometres"): 1.609344,
    ("miles", "metres"): 1609.344,
    ("miles", "feet"): 5280,
    ("kilometres", "feet"): 3280.84,
    ("inches", "centimetres"): 2.54,
    ("inches", "millimetres"): 25.4,
    ("feet", "inches"): 12,
    ("square miles", "square kilometres"): 2.589988,
    ("square miles", "square metres"): 2_589_988,
    ("square miles", "acres"): 640,
    ("square kilometres", "acres"): 247.105,
    ("hectares", "acres"): 2.47105,
    ("acres", "square metres"): 4046.856,
    ("acres", "square feet"): 43_560,
    ("kilograms", "pounds"): 2.20462,
    ("US gallons", "litres"): 3.78541,
    ("knots", "kilometres an hour"): 1.852,
    ("metres a second", "kilometres an hour"): 3.6,
    ("hours", "minutes"): 60,
    ("hours", "seconds"): 3600,
    ("radians", "degrees"): 57.29578,
    ("centimetres", "millimetres"): 10,
    ("a fraction", "a percentage"): 100,
    ("kilometres", "metres"): 1000,
    ("hectares", "square metres"): 10_000,
    ("square kilometres", "square metres"): 1_000_000,
}
_FACTORS = _UNITS | {(b, a): 1 / factor for (a, b), factor in _UNITS.items()}
# People convert with factors such as 3.28, and a value may have been measured again as well.
TOLERANCE = 0.01
# This share of the values must fit the factor. The others may have been edited.
FITTING_SHARE = 0.8
# One value that has gone from 1 to 10 in every row is an edit.
LEAST_DISTINCT = 5
MOST_DECIMALS = 6


class Conversion(NamedTuple):
    """A factor between two units, and the values that it explains."""

    factor: float
    old_unit: str
    new_unit: str
    rows: Mask

    def __str__(self) -> str:
        how = f"multiplied by {self.factor:,.7g}"
        if self.factor < 1:
            how = f"divided by {1 / self.factor:,.7g}"
        return f"{how}, as from {self.old_unit} to {self.new_unit}"


def conversion(old: Floats, new: Floats) -> Conversion | None:
    """Return the change of unit that turns the old values into the new, or None if none does.

    >>> old = np.arange(10.0, 30.0)
    >>> print(conversion(old, (old / 0.3048).round(1)), "|", conversion(old, old * 1.03))
    multiplied by 3.28084, as from metres to feet | None
    """
    telling = np.isfinite(old) & np.isfinite(new) & (old != 0) & (new != 0)
    before, after = old[telling], new[telling]
    if len(before) < LEAST_ROWS or min(map(len, map(np.unique, (before, after)))) < LEAST_DISTINCT:
        return None

    # The largest values are the least disturbed by rounding.
    large = np.abs(before) >= np.median(np.abs(before))
    ratio = float(np.median(after[large] / before[large]))
    units = min(_FACTORS, key=lambda each: abs(ratio / _FACTORS[each] - 1))
    factor = _FACTORS[units]
    if abs(ratio / factor - 1) > 2 * TOLERANCE:
        return None

    rounding = (_last_digit(after) + factor * _last_digit(before)) / 2
    fits = telling & np.isclose(new, old * factor, TOLERANCE, rounding) & (new != old)
    if fits.sum() < FITTING_SHARE * len(before):
        return None
    if abs(ratio / factor - 1) > TOLERANCE / 10:  # someone has used a rounder factor
        factor = float(f"{ratio:.3g}") if ratio > 1 else 1 / float(f"{1 / ratio:.3g}")
    return Conversion(factor, *units, fits)


def _last_digit(numbers: Floats) -> float:
    """Return the worth of the last digit that these numbers use, or 0 if they are not rounded."""
    for decimals in range(MOST_DECIMALS):
        if np.allclose(numbers, numbers.round(decimals), rtol=1e-12, atol=0):
            return float(10.0**-decimals)
    return 0
