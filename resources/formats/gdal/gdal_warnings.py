"""Which of GDAL's warnings cost a delivery nothing. Any other warning stops the delivery."""

import re

from spatial_assets.resources.gdal import Warnings

_HARMLESS = (
    # Every vertex is kept, and the validity check looks at the result.
    r"^Non closed ring detected",
    r"rings with invalid winding order",
    r"cannot be translated to Simple Geometry",
    r"^organizePolygons\(\) received",
    r"skipping null sub-geometry",
    # `geojson/review.py` looks for these faults itself, since GDAL does not always warn of them.
    r"^Several features with id = ",
    r"too many members in array",
    # GDAL adds GML's own properties to a schema that has them already.
    r"^Field with same name \((description|identifier|name)\) already exists",
    # All that was left unparsed is white space, or zeros after the point.
    r"^Value '\s*[-+]?\d*\.?\d+\s*' of field .* parsed incompletely to real",
    r"^Value '\s*[-+]?\d{1,9}(\.0*)?\s*' of field .* parsed incompletely to integer",
    r"^Non-conformant content for record .* successfully parsed",
    # The layer then has no CRS, which the CRS check deals with. The last is about a link to a CRS.
    r"^PROJ: ",
    r"^(unable to read|Unable to parse) srs_id",
    r"^No data was returned from the given URL",
    # GDAL cannot name the type of a GML layer that mixes kinds of geometry with Z, but reads each.
    r"^Unrecognized geometry type : -2147483648$",
    # About a GeoPackage's header and its lists of tables, and not its rows.
    r"bad application_id=|unrecognized user_version=|may only be partially supported",
    r"non conformant file extension",
    r"is referenced in gpkg_contents, but does not exist",
    r"appearing several times in gpkg_contents",
    r"implemented for safe write-support",
    r"multiple columns make the primary key",
    r"^Relationship mapping table",
    # If the column is then left out, a second warning says so.
    r"^Field format '.*' not supported",
)
HARMLESS = re.compile("|".join(_HARMLESS))
# Harmless only if the geometry is blank, which the warning does not tell.
OF_BLANK = re.compile(r"^Unsupported geometry type detected|Invalid coord dimension for '\[ \]'")
_LEFT_OUT = re.compile(
    r"^geometry column '(.*)' of type '.*' ignored|multiple geometry fields\. Ignoring field '(.*)'"
)


def harmless_beside(restored: list[str]) -> re.Pattern[str]:
    """Return a pattern for the harmless warnings, and any about the `restored` columns.

    Those columns are read without GDAL, so what GDAL makes of them does not matter.
    """
    about = (rf"([Ff]ield (\S*\.)?|column ){re.escape(name)}(:| parsed)" for name in restored)
    return re.compile("|".join([*_HARMLESS, *about]))


def columns_left_out(said: Warnings) -> tuple[list[str], Warnings]:
    """Return the GeoPackage columns that GDAL says it ignores, and GDAL's other warnings."""
    found = {warning: _LEFT_OUT.search(warning[1]) for warning in said}
    names = [match[1] or match[2] for match in found.values() if match]
    return names, [warning for warning, match in found.items() if not match]
