"""How a pass is to read and treat the rows."""

from collections.abc import Sequence
from dataclasses import dataclass

from pyproj.exceptions import CRSError

from spatial_assets.checks.core.criteria import Criteria
from spatial_assets.checks.core.declaration import Declaration, read_declaration, same_crs
from spatial_assets.geo.geometry.arrays import Mask
from spatial_assets.geo.geometry.extent import Extent
from spatial_assets.geo.proj.heights import Heights
from spatial_assets.geo.proj.interpretation import Interpretation
from spatial_assets.resources.errors import DeliveryError
from spatial_assets.resources.formats.core.features import Features


@dataclass(frozen=True)
class RowRepair:
    """A person's repair of only some rows: which they are, and how their numbers are to be read."""

    interpretation: Interpretation
    rows: Mask


@dataclass(frozen=True)
class Handling:
    """All that a pass needs to know to read, reproject and write the rows."""

    declaration: Declaration
    """How the numbers are read, after any `override` and any repair of all the rows."""
    overridden: str | None
    """The declared CRS, where `override` has put another in its place."""
    labelled: Declaration | None
    """The file's own declaration, where `override` or a repair of all rows has replaced it."""
    row_repairs: Sequence[RowRepair]
    """The repairs of only some rows. Where two cover the same row, the later one holds."""
    expected: Extent | None
    """The layer's `extent` setting."""
    make_valid: bool
    write: bool
    """Whether the features are written as GeoParquet."""
    keep_delivered: bool
    """Whether the geometry is also written in its own CRS, if that is not WGS 84."""
    edges: str | None
    """How an edge runs between two longitudes and latitudes, if the file or a setting says."""
    are_valid: bool
    """Whether the geometries are known to be valid, so that they need not be tested again."""
    heights: Heights | None
    """What is known of Z."""
    set_aside: Mask | None = None
    """For a second pass, which rows to leave out."""

    @property
    def interpretation(self) -> Interpretation | None:
        """How the rows that no repair covers are read, or None if they have no usable CRS."""
        return self.declaration.interpretation


def handling_of(features: Features, criteria: Criteria, *, write: bool) -> Handling:
    """Work out how a pass is to read these features under these criteria.

    The CRS that the file declares gives way to `override`, and that to each repair in turn. A CRS
    that cannot be parsed raises a `DeliveryError`.
    """
    override, overridden = criteria.override, None
    try:
        declaration = labelled = read_declaration(
            features.crs,
            assumed=features.crs_is_assumed,
            promised=criteria.crs,
            datum_name=features.datum_name,
            xy_headings=features.xy_headings,
            has_unsure_axes=features.has_unsure_axes,
        )
        if override and features.crs and same_crs(features.crs, override.declared):
            declaration, overridden = Declaration(override.actual), features.crs
    except CRSError as error:
        raise DeliveryError("The declared CRS cannot be parsed.", detail=error) from None

    row_repairs: list[RowRepair] = []
    for repair in criteria.repairs:
        so_far = declaration.interpretation
        if crs := repair.crs or (so_far.crs if so_far else None):
            interpretation = Interpretation(crs, repair.swap_axes, repair.wrap)
            if repair.rows is None:
                declaration, row_repairs = Declaration(interpretation), []
            else:
                row_repairs.append(RowRepair(interpretation, repair.rows))

    return Handling(
        declaration=declaration,
        overridden=overridden,
        labelled=None if declaration.interpretation == labelled.interpretation else labelled,
        row_repairs=row_repairs,
        expected=criteria.extent,
        make_valid=criteria.make_valid,
        write=write,
        keep_delivered=criteria.keep_delivered,
        edges=features.edges or criteria.long_edges,
        are_valid=features.are_valid,
        heights=_heights(features, declaration, criteria),
    )


def _heights(features: Features, declaration: Declaration, criteria: Criteria) -> Heights | None:
    """Return the heights of the CRS that the rows are read in, that they declare, or of `crs`."""
    read_in = declaration.interpretation.crs if declaration.interpretation else None
    stated = (Heights.of(crs) for crs in (read_in, features.crs, criteria.crs) if crs)
    return next(filter(None, stated), None)
