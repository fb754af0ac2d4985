"""A CRS as a file or a person names it."""

import re

from checks.crs.declaration import as_defined
from checks.crs.interpretation import is_known


def resolved_crs(name: str) -> str:
    """In a form that PROJ reads, if there is one."""
    code = re.fullmatch(r"(?i)(?:epsg|srid):(\d{1,9})", name)
    if code is None:
        return as_defined(name) if re.search(r"[\[{]", name) else name
    # PostGIS and others list Esri's codes among their SRIDs.
    for authority in ("EPSG", "ESRI") if name.lower().startswith("srid") else ("EPSG",):
        if is_known(f"{authority}:{code[1]}"):
            return f"{authority}:{code[1]}"
    from resources.formats.gdal_crs import definition_of_code  # GDAL is slow to load

    return definition_of_code(int(code[1])) or name
