"""Turn a CRS, as a file or a person names it, into text that PROJ reads."""

import re

from spatial_assets.checks.core.declaration import as_defined, same_numbers
from spatial_assets.geo.proj.interpretation import is_known, is_placeholder


def resolved_crs(name: str) -> str:
    """Return a CRS's name or definition as text that PROJ reads, or else unchanged.

    `srid:N` may be an EPSG code or an Esri one. A code that PROJ lacks is looked up in GDAL.
    """
    code = re.fullmatch(r"(?i)(?:epsg|srid):(\d{1,9})", name)
    if code is None:
        return as_defined(name) if re.search(r"[\[{]", name) else name
    # PostGIS and others list Esri's codes among their SRIDs.
    for authority in ("EPSG", "ESRI") if name.lower().startswith("srid") else ("EPSG",):
        if is_known(f"{authority}:{code[1]}"):
            return f"{authority}:{code[1]}"
    from spatial_assets.resources.formats.core.gdal_crs import (
        definition_of_code,  # GDAL is slow to load
    )

    return definition_of_code(int(code[1])) or name


def as_listed(code: str, definition: str | None) -> str:
    """Return the CRS meant by an entry in a table of CRSs, which has a code and a definition.

    The code holds unless the definition's parameters contradict it. A TOWGS84 does not count
    against the code, since old programs added one to every definition.
    """
    if not (definition and is_known(code) and is_known(definition)) or is_placeholder(definition):
        return code
    defined = as_defined(definition)
    return code if same_numbers(defined, code) else defined
