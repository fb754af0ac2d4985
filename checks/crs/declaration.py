"""Which CRS a delivery is read in, given what it declares and what its publisher promised."""

from dataclasses import dataclass

import numpy as np
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from checks.crs import datum
from checks.crs.interpretation import (
    Interpretation,
    authority_code,
    horizontal,
    is_placeholder,
    label,
    proj_string,
)
from checks.crs.verdicts import Verdict

# A definition with its own TOWGS84 differs from EPSG's by a few metres. This is about eleven.
SAME_PLACE_DEGREES = 1e-4
# In the CRS's unit. Two dialects of one projection differ only in how they round its parameters.
SAME_NUMBERS_TOLERANCE = 0.01
# Different projections can agree at their centre, so a second point lies this far from it.
PROBE_STEP_DEGREES = 0.1


@dataclass(frozen=True)
class Declaration:
    interpretation: Interpretation | None
    """None if the numbers cannot be placed on Earth."""
    verdict: Verdict = Verdict.OK
    remark: str = ""


def read_declaration(declared: str | None, *, assumed: bool, promised: str | None) -> Declaration:
    """`assumed` means that `declared` is only the format's default, as in GeoJSON."""
    if declared is None or is_placeholder(declared) or (assumed and promised):
        if promised is None:
            what = (
                "no CRS that can be read"
                if declared is None
                else f'only "{horizontal(declared).name}"'
            )
            return Declaration(None, Verdict.UNDECLARED, f"It declares {what}")
        declared = promised
    if datum.lacks_shift(declared):
        if promised and not datum.lacks_shift(promised) and _same_numbers(declared, promised):
            return Declaration(Interpretation(promised))
        return Declaration(None, Verdict.UNDECLARED, _unknown_datum(declared))
    if promised and not same_crs(declared, promised):
        remark = f"It declares {label(declared)}, but {label(promised)} was promised"
        return Declaration(Interpretation(declared), Verdict.CRS_CHANGED, remark)
    return Declaration(Interpretation(declared))


def same_crs(a: str, b: str) -> bool:
    """Whether two definitions mean the same, whatever their dialect, names or axis order."""
    if horizontal(a).equals(horizontal(b), ignore_axis_order=True):
        return True
    if authority_code(a) and authority_code(b):
        return authority_code(a) == authority_code(b)
    if is_placeholder(a) or is_placeholder(b) or not _same_numbers(a, b):
        return False
    probe = _probe(a, b)
    points = Interpretation(a).from_lonlat(probe)
    return bool(np.abs(Interpretation(b).to_lonlat(points) - probe).max() < SAME_PLACE_DEGREES)


def _probe(a: str, b: str) -> np.ndarray:
    area = Interpretation(a).area or Interpretation(b).area
    origin = area.centre if area else Interpretation(a).to_lonlat(np.zeros((2, 1)))
    return np.asarray(origin + np.array([0, PROBE_STEP_DEGREES]))


def _same_numbers(a: str, b: str) -> bool:
    """Whether the projections and ellipsoids agree, leaving the datums aside."""

    def project(crs: CRS) -> np.ndarray:
        if crs.is_geographic:
            return np.array([crs.ellipsoid.semi_minor_metre if crs.ellipsoid else 0])
        # From degrees east of Greenwich, whatever unit and meridian its own datum has.
        forward = Transformer.from_pipeline(proj_string(crs))
        return np.array(forward.transform(*_probe(a, b)))

    try:
        in_a, in_b = project(horizontal(a)), project(horizontal(b))
        return bool(np.allclose(in_a, in_b, rtol=0, atol=SAME_NUMBERS_TOLERANCE))
    except ProjError:  # a projection that PROJ cannot compute
        return False


def _unknown_datum(crs: str) -> str:
    ellipsoid = horizontal(crs).ellipsoid
    grids = datum.missing_grids(crs)
    cause = f"needs the grid {', '.join(grids)}" if grids else "has no known shift to WGS 84"
    return (
        f"Its datum, on the {ellipsoid.name if ellipsoid else 'unknown'} ellipsoid, {cause}, "
        "so positions could be wrong by hundreds of metres"
    )
