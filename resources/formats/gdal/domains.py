"""Read the coded domains of a File Geodatabase or a GeoPackage, and a Geodatabase's subtypes."""

import ctypes
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from xml.etree import ElementTree

from spatial_assets.resources.formats.core.coded_values import CodedValues, Domains
from spatial_assets.resources.formats.gdal.gdal_layers import LayerInfo, opened
from spatial_assets.resources.gdal import guarded
from spatial_assets.resources.gdal_binding import Handle, api

_CODED = 0  # GDAL's number for this kind of domain


def coded_values(path: Path, info: LayerInfo, options: dict[str, str]) -> CodedValues:
    """Return the names of the codes in a layer's columns."""
    with opened(path, options) as dataset, guarded():
        layer = api.GDALDatasetGetLayerByName(dataset, info.name.encode())
        definition = api.OGR_L_GetLayerDefn(layer)
        fields = (api.OGR_FD_GetFieldDefn(definition, n) for n in range(len(info.fields)))
        given = {
            name: (api.OGR_Fld_GetDomainName(each) or b"").decode()
            for (name, _), each in zip(info.fields, fields, strict=True)
        }
        domains = _domains(dataset, given)
        described = _definition(dataset, info.name) if info.driver == "OpenFileGDB" else None
        if described is None or not (column := described.findtext("SubtypeFieldName")):
            return CodedValues(domains)

        names, of_subtypes = {}, {}
        for subtype in described.iterfind("Subtypes/Subtype"):
            code = subtype.findtext("SubtypeCode", "")
            names[code] = subtype.findtext("SubtypeName", "")
            infos = subtype.iterfind("FieldInfos/SubtypeFieldInfo")
            own = {
                each.findtext("FieldName", ""): each.findtext("DomainName", "") for each in infos
            }
            of_subtypes[code] = _domains(dataset, own)
    return CodedValues({**domains, column: names}, column, of_subtypes)


def _domains(dataset: Handle, names: dict[str, str]) -> Domains:
    """Return the coded domains among these, which are given as a domain's name for each column."""
    found = {
        column: api.GDALDatasetGetFieldDomain(dataset, name.encode())
        for column, name in names.items()
        if name
    }
    return {
        column: dict(_codes(domain))
        for column, domain in found.items()
        if domain and api.OGR_FldDomain_GetDomainType(domain) == _CODED
    }


def _codes(domain: Handle) -> Iterator[tuple[str, str]]:
    """Yield each code with its name. GDAL lists them in turn, and ends the list with a null."""
    texts = ctypes.cast(
        api.OGR_CodedFldDomain_GetEnumeration(domain), ctypes.POINTER(ctypes.c_char_p)
    )
    for position in count(0, 2):
        if (code := texts[position]) is None:
            return
        yield code.decode(), (texts[position + 1] or b"").decode()


def _definition(dataset: Handle, layer: str) -> ElementTree.Element | None:
    """Return a Geodatabase's own description of a layer. Only that has the layer's subtypes."""
    result = api.GDALDatasetExecuteSQL(dataset, f"GetLayerDefinition {layer}".encode(), None, None)
    if not result:
        return None
    with ExitStack() as owned:
        owned.callback(api.GDALDatasetReleaseResultSet, dataset, result)
        row = api.OGR_L_GetNextFeature(result)
        owned.callback(api.OGR_F_Destroy, row)
        text = api.OGR_F_GetFieldAsString(row, 0) if row else None
    return ElementTree.fromstring(text) if text else None
