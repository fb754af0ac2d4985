"""The real MapServer, as a CGI program: a WFS and an OGC API over the same GeoPackages."""

import subprocess
from contextlib import contextmanager
from email.parser import BytesHeaderParser

import shapely

from tests.support.servers import program
from tests.support.services.loopback import Reply, serving

CONFIG = 'CONFIG ENV MS_MAPFILE "{map}" END MAPS town "{map}" END END'
MAP = """
MAP
  NAME "town" EXTENT -1e8 -1e8 1e8 1e8 # no PROJECTION, which would replace each layer's own
  WEB METADATA
    "ows_enable_request" "*" "ows_title" "Town"
    "wfs_onlineresource" "{origin}/wfs?" "wfs_maxfeatures" "{cap}"
    "oga_onlineresource" "{origin}/town/ogcapi" "oga_max_limit" "{cap}"
  END END
  {layers}
END
"""
LAYER = """
  LAYER
    NAME "{name}" TYPE {kind} STATUS ON TEMPLATE "queryable"
    CONNECTIONTYPE OGR CONNECTION "{path}" DATA "{name}" PROJECTION "init=epsg:{code}" END
    METADATA
      "ows_title" "{name}" "ows_srs" "EPSG:{code}" "gml_include_items" "all" "gml_types" "auto"
      {identity}
      "wfs_use_default_extent_for_getfeature" "{by_extent}"
    END
  END
"""


def ogc_api(url):
    """The landing page of the MapServer whose WFS is at `url`."""
    return url.partition("/wfs")[0] + "/town/ogcapi"


def rewrite(folder, name, frame):
    """Replaces a layer's rows in one step. Its CRS stays as first declared."""
    draft = folder / f"{name}.draft.gpkg"
    frame.to_file(draft, layer=name, index=False)
    draft.replace(folder / f"{name}.gpkg")


@contextmanager
def mapserver(folder, frames, cap=100, ids=True, by_extent=False):
    """The WFS's address. `ids` may name the column that identifies a feature; True is the first.

    `by_extent` is MapServer's own default: the WFS filters by the layer's extent, which lost 2 of
    250 points in EPSG:3035. Without it, a null geometry shortens its page and `numberMatched`.
    """
    mapserv = program("mapserv")
    folder.mkdir(parents=True, exist_ok=True)
    for name, frame in frames.items():
        rewrite(folder, name, frame)
    layers = "".join(_layer(folder, name, frame, ids, by_extent) for name, frame in frames.items())
    config = folder / "mapserver.conf"
    config.write_text(CONFIG.format(map=folder / "town.map"))
    with serving(lambda request: _run(mapserv, config, request)) as origin:
        (folder / "town.map").write_text(MAP.format(origin=origin, cap=cap, layers=layers))
        yield f"{origin}/wfs?service=WFS&request=GetCapabilities"


def _layer(folder, name, frame, ids, by_extent):
    key = frame.columns.drop(frame.geometry.name)[0] if ids is True else ids
    return LAYER.format(
        name=name,
        kind={1: "LINE", 2: "POLYGON"}.get(shapely.get_dimensions(frame.geometry).max(), "POINT"),
        path=folder / f"{name}.gpkg",
        code=frame.crs.to_epsg(),
        by_extent=str(by_extent).lower(),
        identity=f'"gml_featureid" "{key}"' if key else "",
    )


def _run(mapserv, config, request):
    environment = {
        "MAPSERVER_CONFIG_FILE": str(config),
        "REQUEST_METHOD": "GET",
        "QUERY_STRING": request.query_string,
        "HTTP_ACCEPT": request.headers.get("Accept", "*/*"),
    }
    if request.path != "/wfs":
        environment["PATH_INFO"] = request.path
    output = subprocess.run([mapserv], env=environment, capture_output=True, timeout=60).stdout
    head, _, body = output.partition(b"\r\n\r\n")
    headers = BytesHeaderParser().parsebytes(head)
    status = int(headers.get("Status", "200")[:3]) if output else 502
    return Reply(body, headers.get("Content-Type", "text/plain"), status)
