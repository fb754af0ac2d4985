"""The XML that a WFS wraps around its features, in versions 2.0.0 and 1.1.0."""

from xml.sax.saxutils import escape

from tests.support.services import gml
from tests.support.services.loopback import Reply

TOWN = "http://town.example/features"
OGC = "http://www.opengis.net"
NAMESPACES = {
    "2.0.0": {"wfs": f"{OGC}/wfs/2.0", "gml": f"{OGC}/gml/3.2", "ows": f"{OGC}/ows/1.1"},
    "1.1.0": {"wfs": f"{OGC}/wfs", "gml": f"{OGC}/gml", "ows": f"{OGC}/ows"},
}
SHARED_NAMESPACES = {
    "town": TOWN,
    "xlink": "http://www.w3.org/1999/xlink",
    "xsd": "http://www.w3.org/2001/XMLSchema",
    "xsi": "http://www.w3.org/2001/XMLSchema-instance",
}
FORMATS = {"2.0.0": "application/gml+xml; version=3.2", "1.1.0": "text/xml; subtype=gml/3.1.1"}


def document(version, root, attributes, inside, content_type="application/xml", status=200):
    namespaces = NAMESPACES[version] | SHARED_NAMESPACES
    attributes = {f"xmlns:{prefix}": uri for prefix, uri in namespaces.items()} | attributes
    written = " ".join(f'{name}="{escape(str(value))}"' for name, value in attributes.items())
    body = f'<?xml version="1.0" encoding="UTF-8"?><{root} {written}>{inside}</{root}>'
    return Reply(body, content_type, status)


def exception(version, status, message):
    code = "InvalidParameterValue" if status == 400 else "NoApplicableCode"
    text = f"<ows:ExceptionText>{escape(message)}</ows:ExceptionText>"
    inside = f'<ows:Exception exceptionCode="{code}">{text}</ows:Exception>'
    return document(version, "ows:ExceptionReport", {"version": version}, inside, status=status)


def capabilities(version, address, names, srs_name, bounds, cap):
    if version == "2.0.0":
        word, cap_name = "CRS", "CountDefault"
        value = "<ows:NoValues/><ows:DefaultValue>{}</ows:DefaultValue>"
    else:
        word, cap_name, value = "SRS", "DefaultMaxFeatures", "<ows:Value>{}</ows:Value>"
    constraint = f'<ows:Constraint name="{{}}">{value}</ows:Constraint>'.format
    limit = constraint(cap_name, cap) if cap else ""
    operations = "".join(
        f'<ows:Operation name="{name}"><ows:DCP><ows:HTTP><ows:Get xlink:href="{address}"/>'
        f"</ows:HTTP></ows:DCP>{limit if name == 'GetFeature' else ''}</ows:Operation>"
        for name in ("GetCapabilities", "DescribeFeatureType", "GetFeature")
    )
    if version == "2.0.0":
        operations += constraint("ImplementsResultPaging", "TRUE")
    crs = f"<wfs:Default{word}>{srs_name}</wfs:Default{word}>" if srs_name else f"<wfs:No{word}/>"
    west, south, east, north = bounds
    types = "".join(
        f"<wfs:FeatureType><wfs:Name>town:{name}</wfs:Name><wfs:Title>{name.title()}</wfs:Title>"
        f"{crs}<ows:WGS84BoundingBox><ows:LowerCorner>{west} {south}</ows:LowerCorner>"
        f"<ows:UpperCorner>{east} {north}</ows:UpperCorner></ows:WGS84BoundingBox>"
        "</wfs:FeatureType>"
        for name in names
    )
    inside = (
        "<ows:ServiceIdentification><ows:Title>Town</ows:Title>"
        "<ows:ServiceType>WFS</ows:ServiceType>"
        f"<ows:ServiceTypeVersion>{version}</ows:ServiceTypeVersion></ows:ServiceIdentification>"
        f"<ows:OperationsMetadata>{operations}</ows:OperationsMetadata>"
        f"<wfs:FeatureTypeList>{types}</wfs:FeatureTypeList>"
    )
    return document(version, "wfs:WFS_Capabilities", {"version": version}, inside)


def schema(version, names, content):
    group = "gml:AbstractFeature" if version == "2.0.0" else "gml:_Feature"
    inside = f'<xsd:import namespace="{NAMESPACES[version]["gml"]}"/>' + "".join(
        f'<xsd:complexType name="{name}Type"><xsd:complexContent>'
        '<xsd:extension base="gml:AbstractFeatureType">'
        f"<xsd:sequence>{gml.schema_elements(content)}</xsd:sequence>"
        "</xsd:extension></xsd:complexContent></xsd:complexType>"
        f'<xsd:element name="{name}" substitutionGroup="{group}" type="town:{name}Type"/>'
        for name in names
    )
    attributes = {"elementFormDefault": "qualified", "targetNamespace": TOWN}
    return document(version, "xsd:schema", attributes, inside, FORMATS[version])


def collection(version, attributes, features):
    if version == "2.0.0":
        inside = "".join([f"<wfs:member>{feature}</wfs:member>" for feature in features])
    else:
        inside = f"<gml:featureMembers>{''.join(features)}</gml:featureMembers>" if features else ""
    return document(version, "wfs:FeatureCollection", attributes, inside, FORMATS[version])
