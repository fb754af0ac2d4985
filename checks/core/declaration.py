"""Which CRS a delivery is read in, given what it declares and what its publisher promised."""

from dataclasses import dataclass

import numpy as np
from pyproj import CRS, Transformer
from pyproj.exceptions import CRSError, ProjError

from spatial_assets.checks.core.verdicts import Verdict
from spatial_assets.geo.geometry.arrays import Points
from spatial_assets.geo.geometry.extent import distances_m
from spatial_assets.geo.proj import datum
from spatial_assets.geo.proj.catalogue import WEB_MERCATOR
from spatial_assets.geo.proj.datum_names import crs_named, datum_of, zone_in
from spatial_assets.geo.proj.grids import without_pinned_grids
from spatial_assets.geo.proj.interpretation import (
    WGS84,
    Interpretation,
    authority_code,
    cited_code,
    horizontal,
    is_custom,
    is_known,
    is_placeholder,
    label,
    parse,
    proj_string,
    unbound,
)

# A definition with its own TOWGS84 differs from EPSG's by a few metres. This is about 11 m.
SAME_PLACE_DEGREES = 1e-4
# This tolerance is in the CRS's unit. Two dialects of one projection differ only in how they round
# its parameters.
SAME_NUMBERS_TOLERANCE = 0.01
# Different projections can agree at their centre, so a second point lies this far from it.
PROBE_STEP_DEGREES = 0.1
# Many programs write out the usual shift of a datum as TOWGS84, rounded to about this much.
SAME_SHIFT_M = 0.05


@dataclass(frozen=True)
class Declaration:
    """How a delivery is to be read, and any fault in what it declares of its CRS."""

    interpretation: Interpretation | None
    """How to read the numbers, or None if they cannot be placed on Earth."""
    verdict: Verdict = Verdict.OK
    remark: str = ""
    """What is wrong, as a sentence with no full stop. It is empty if the verdict is `OK`."""
    word: str | None = None
    """A table's own name for its CRS, such as "NAD27", if that disagrees with how it is read."""
    stated: str | None = None
    """The CRS that `word` amounts to. None if it is unknown, or only the datum of a projection."""
    unshiftable: str | None = None
    """The CRS that it would be read in, if PROJ cannot take that CRS's datum to WGS 84."""
    xy_headings: tuple[str, str] | None = None
    """A table's columns X and Y, if X is read as the easting although its CRS calls north X."""
    has_unsure_axes: bool = False
    """Whether y may come first, because of `xy_headings` or a service's ambiguous CRS label."""

    @property
    def has_only_a_word(self) -> bool:
        """Whether a table's name for its CRS is at odds with `crs`, but gives no CRS to read by."""
        return bool(self.word and not self.stated)


def read_declaration(
    declared: str | None,
    *,
    assumed: bool,
    promised: str | None,
    datum_name: str | None = None,
    xy_headings: tuple[str, str] | None = None,
    has_unsure_axes: bool = False,
) -> Declaration:
    """Decide which CRS a delivery is read in, and whether its declaration is at fault.

    Args:
        declared: The CRS that the delivery declares, if any.
        assumed: Whether `declared` is only the format's default, as in GeoJSON.
        promised: The layer's `crs` setting, if any.
        datum_name: A table's own word for its datum, which is too loose to read the numbers by.
        xy_headings: A table's coordinate columns, if only the letters X and Y tell them apart.
        has_unsure_axes: Whether a service has left the order of its axes open.
    """
    reading = promised or declared
    if datum_name and not (reading and agrees(datum_name, reading)):
        stated = crs_named(datum_name)
        is_degrees = bool(reading and horizontal(reading).is_geographic)
        if stated and horizontal(stated).is_geographic and not is_degrees:
            stated = None
        if stated and datum.lacks_shift(stated):
            remark = f'The data says that it is in "{datum_name}". {_unknown_datum(stated)}'
            return Declaration(None, Verdict.UNDECLARED, remark, datum_name, unshiftable=stated)
        if promised is None:
            remark = f'The data says that it is in "{datum_name}", but declares no CRS'
            return Declaration(None, Verdict.UNDECLARED, remark, datum_name, stated)
        remark = f'The data says that it is in "{datum_name}", but {label(promised)} was promised'
        interpretation = Interpretation(stated or promised)
        return Declaration(interpretation, Verdict.CRS_CHANGED, remark, datum_name, stated)

    if declared is None or is_placeholder(declared) or (assumed and promised):
        if promised is None:
            what = (
                "no CRS that can be read"
                if declared is None
                else f'only "{horizontal(declared).name}"'
            )
            return Declaration(None, Verdict.UNDECLARED, f"The data declares {what}")
        declared = promised

    if datum.lacks_shift(declared):
        if promised and not datum.lacks_shift(promised) and same_numbers(declared, promised):
            return Declaration(Interpretation(promised))
        return Declaration(None, Verdict.UNDECLARED, _unknown_datum(declared), unshiftable=declared)

    if promised and not same_crs(declared, promised):
        remark = f"The data declares {label(declared)}, but {label(promised)} was promised"
        return Declaration(Interpretation(declared), Verdict.CRS_CHANGED, remark)
    xy_headings = xy_headings if _calls_north_x(declared) else None
    return Declaration(
        Interpretation(declared),
        xy_headings=xy_headings,
        has_unsure_axes=has_unsure_axes or xy_headings is not None,
    )


def _calls_north_x(crs: str) -> bool:
    """Whether the users of a projected CRS may call its northing X, as in Japan and Poland.

    >>> _calls_north_x("EPSG:6677"), _calls_north_x("EPSG:3035"), _calls_north_x("EPSG:27700")
    (True, False, False)
    """
    first = horizontal(crs).axis_info[0]
    is_north_first = horizontal(crs).is_projected and first.direction == "north"
    return is_north_first and first.abbrev.upper() != "Y"


def agrees(word: str, crs: str) -> bool:
    """Whether a table's word for its CRS, such as "NAD83 UTM 10N", can mean this CRS."""
    named, zone = crs_named(word), zone_in(word)
    if zone and zone_in(proj_string(unbound(horizontal(crs)))) not in (None, zone):
        return False
    if named and horizontal(named).is_projected:
        return same_crs(named, crs) or (horizontal(crs).is_bound and same_numbers(named, crs))
    if zone and not named:
        return True
    if named and horizontal(crs).is_bound:  # a person has given the datum's shift
        return same_numbers(named, _degrees_of(crs))
    # Of a name that we do not know, we can only tell that it is not WGS 84.
    return datum_of(named) == datum_of(crs) if named else datum_of(crs) != WGS84


def as_defined(definition: str) -> str:
    """Return the EPSG code that a definition cites, if both mean the same, or else a definition.

    A code that the definition's parameters contradict is taken out of it, as is a shift of zeros.
    """
    try:
        parsed = parse(definition)
    except CRSError:
        return definition  # for the gate to report
    if _has_null_shift(parsed):
        return as_defined(unbound(parsed).to_wkt())

    code = cited_code(parsed)
    if code is None or not is_known(code):
        return definition
    if parsed.equals(code, ignore_axis_order=True) or _is_web_mercator(definition, code):
        return code
    if is_placeholder(code) or is_placeholder(definition):
        return definition
    if same_numbers(definition, code) and datum_code(definition) in (None, datum_code(code)):
        return definition if _has_own_shift(definition, code) else code

    # The cited code is false. It is taken out, since other programs would believe it.
    stripped = parsed.to_json_dict()
    stripped.get("source_crs", stripped).pop("id")
    return CRS.from_json_dict(stripped).to_wkt()


def _has_null_shift(crs: CRS) -> bool:
    """Whether a CRS has a datum shift of its own that is all zeros.

    Some programs write zeros when they know of no shift. On a sphere that would be 21 km off.
    """
    shift = crs.coordinate_operation if crs.is_bound else None
    return shift is not None and not (any(shift.towgs84) or shift.grids)


def _degrees_of(crs: str) -> str:
    """Return the geographic CRS that a CRS rests on, without any datum shift of its own."""
    geodetic = unbound(horizontal(crs)).geodetic_crs
    return geodetic.to_wkt() if geodetic else crs


def datum_code(crs: str) -> str | None:
    """Return the code of the geographic CRS that a CRS rests on, or None for an unknown datum."""
    return authority_code(_degrees_of(crs))


def _is_web_mercator(definition: str, code: str) -> bool:
    """Whether a definition cites Web Mercator, but spells it as Mercator on the ellipsoid.

    Old WKT does so, since it has no name for Web Mercator's method.
    """
    return code == WEB_MERCATOR and same_numbers(definition, "EPSG:3395")


@without_pinned_grids()
def _has_own_shift(definition: str, code: str) -> bool:
    """Whether a definition has a datum shift of its own that differs from the code's usual one.

    Pinned grids are left out. With them, the usual shift would seem to be the definition's own, and
    would keep the grid from being used.
    """
    if not horizontal(definition).is_bound:
        return False
    probe = _probe(code, code)
    theirs = Interpretation(definition).to_lonlat(Interpretation(code).from_lonlat(probe))
    return bool(distances_m(theirs, probe).max() > SAME_SHIFT_M)


@without_pinned_grids()
def same_crs(a: str, b: str) -> bool:
    """Whether two definitions mean the same, whatever their dialect, names or axis order."""
    if horizontal(a).equals(horizontal(b), ignore_axis_order=True):
        return True
    if not (is_custom(label(a)) or is_custom(label(b))):
        return label(a) == label(b)
    if is_placeholder(a) or is_placeholder(b) or not same_numbers(a, b):
        return False
    probe = _probe(a, b)
    points = Interpretation(a).from_lonlat(probe)
    return bool(np.abs(Interpretation(b).to_lonlat(points) - probe).max() < SAME_PLACE_DEGREES)


def shortest_spelling(crs: str) -> str:
    """Return what a person could type for a CRS: a code, a PROJ string, or else the definition."""
    if not is_custom(label(crs)):
        return label(crs)
    short = proj_string(horizontal(crs))
    return short if short and same_crs(short, crs) and not datum.lacks_shift(short) else crs


def _probe(a: str, b: str) -> Points:
    """Return two nearby longitudes and latitudes at which to compare two CRSs."""
    area = Interpretation(a).area or Interpretation(b).area
    origin = area.centre if area else Interpretation(a).to_lonlat(np.zeros((2, 1)))
    return np.asarray(origin + np.array([0, PROBE_STEP_DEGREES]))


def same_numbers(a: str, b: str) -> bool:
    """Whether the projections and ellipsoids agree, leaving the datums aside."""
    if a == b:
        return True

    def project(crs: CRS) -> np.ndarray:
        if crs.is_geographic:
            size = crs.ellipsoid.semi_minor_metre if crs.ellipsoid else 0
            meridian = crs.prime_meridian.longitude if crs.prime_meridian else 0
            return np.array([size, meridian, 1 / crs.axis_info[0].unit_conversion_factor])
        # From degrees east of Greenwich, whatever unit and meridian its own datum has.
        forward = Transformer.from_pipeline(proj_string(crs))
        return np.array(forward.transform(*_probe(a, b)))

    try:
        in_a, in_b = project(unbound(horizontal(a))), project(unbound(horizontal(b)))
        return in_a.shape == in_b.shape and np.allclose(in_a, in_b, 0, SAME_NUMBERS_TOLERANCE)
    except ProjError:  # a projection that PROJ cannot compute
        return False


def _unknown_datum(crs: str) -> str:
    """Say why a CRS's datum cannot be taken to WGS 84, as a sentence with no full stop."""
    ellipsoid, code = horizontal(crs).ellipsoid, datum_code(crs)
    which = f"on the {ellipsoid.name if ellipsoid else 'unknown'} ellipsoid"
    grids = datum.missing_grids(crs)
    cause = f"needs the grid {', '.join(grids)}" if grids else "has no known shift to WGS 84"
    return (
        f"Its datum, {horizontal(code).name if code else which}, {cause}, "
        "so positions could be wrong by hundreds of metres"
    )
