"""The real QGIS Server, as a CGI program: an OGC API whose address names a project's file."""

import subprocess
from contextlib import contextmanager
from email.parser import BytesHeaderParser

from tests.support.servers import program
from tests.support.services.loopback import Reply, serving

# QGIS replaces a layer's id if it has ten characters or fewer.
PROJECT = """
<qgis version="3.22.0">
  <layer-tree-group><layer-tree-layer id="{name}_layer_0001" name="{name}"/></layer-tree-group>
  <projectlayers><maplayer type="vector" geometry="Point">
    <id>{name}_layer_0001</id><layername>{name}</layername><provider>ogr</provider>
    <datasource>{path}|layername={name}</datasource>
    <srs><spatialrefsys><authid>EPSG:4326</authid></spatialrefsys></srs>
  </maplayer></projectlayers>
  <properties>
    <WFSLayers type="QStringList"><value>{name}_layer_0001</value></WFSLayers>
  </properties>
</qgis>
"""


@contextmanager
def qgis_server(folder, name, frame):
    """The address of the frame's collection. The frame must be in EPSG:4326."""
    server = program("qgis_mapserv.fcgi", "/usr/lib/cgi-bin")
    frame.to_file(folder / "data.gpkg", layer=name, VERSION="1.2")
    (project := folder / "town.qgs").write_text(
        PROJECT.format(name=name, path=folder / "data.gpkg")
    )
    with serving(lambda request: _run(server, folder, request)) as origin:
        yield f"{origin}/wfs3/collections/{name}/items?MAP={project}"


def _run(server, folder, request):
    host, _, port = request.headers["Host"].partition(":")
    environment = {
        "HOME": str(folder),
        "QT_QPA_PLATFORM": "offscreen",
        "REQUEST_METHOD": "GET",
        "REQUEST_URI": f"{request.path}?{request.query_string}",
        "QUERY_STRING": request.query_string,
        "HTTP_ACCEPT": request.headers.get("Accept", "*/*"),
        "SERVER_NAME": host,
        "SERVER_PORT": port,
    }
    output = subprocess.run([server], env=environment, capture_output=True, timeout=60).stdout
    head, _, body = output.replace(b"\r\n", b"\n").partition(b"\n\n")
    headers = BytesHeaderParser().parsebytes(head)
    status = int(headers.get("Status", "200")[:3]) if output else 502
    return Reply(body, headers.get("Content-Type", "text/plain"), status)
