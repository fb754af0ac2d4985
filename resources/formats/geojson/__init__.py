"""GeoJSON, TopoJSON and Esri JSON. GDAL reads them under `guard.py`. Only GeoJSON is written."""

from spatial_assets.resources.formats.base import Format, Writer

JSON_LINES = (".geojsonl", ".geojsons", ".ndjson", ".jsonl")
GEOJSON_DRIVERS = ("GeoJSON", "GeoJSONSeq", "JSONFG")
FORMAT = Format(
    suffixes=(".geojson", ".topojson", ".geojsonl", ".geojsons"),
    doubtful_suffixes=(".json", ".ndjson", ".jsonl"),
    text_starts={
        r"\x1e|\{.*\}\s*\n\s*\{": ".geojsonl",
        r'\{\s*"type"\s*:\s*"Topology"': ".topojson",
        r'(?:\w+\()?\{\s*["}]|\[\s*[{\[\]]': ".json",
    },
    guard=f"{__name__}.guard:JsonGuard",
    drivers=(*GEOJSON_DRIVERS, "TopoJSON", "ESRIJSON"),
    writer=Writer(
        "geojson",
        ".geojson",
        "application/geo+json",
        f"{__name__}.writer:write_geojson",
        is_always_wgs84=True,
    ),
)
