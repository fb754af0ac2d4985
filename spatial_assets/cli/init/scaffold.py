"""`init`: write the files of a new project."""

from pathlib import Path

from spatial_assets.cli.init.discovery import AS_TABLE, FoundLayer, one_line
from spatial_assets.config.schema import schema_text
from spatial_assets.resources.storage.store import storage_failures

SCHEMA = "layers.schema.json"
_HEAD = f"""\
# yaml-language-server: $schema=./{SCHEMA}
# Each layer is a Dagster asset. `spatial-assets run` checks its delivery and writes
# published/<layer>.parquet in EPSG:4326. Paths are relative to this file.
#
# Worth adding to a layer:
#   near: Leeds, GB                      where it belongs; this guards even a first delivery
#   extent: [west, south, east, north]   where it belongs, as a box in degrees
#   exports: [gpkg, shp]                 beside the GeoParquet; or fgb, geojson, csv, postgis
#   export_crs: EPSG:27700               the CRS of those exports
#   expected_every: 7d                   overdue if nothing arrives for this long
#   notify: "${{SLACK_URL}}"               who is told of a rejection; also a top-level key
layers:
"""
_TAIL = """
  # Layers can be made from layers, with join, nearest, measure, union, tiles or python:
  # {left}_joined:
  #   join: {{left: {left}, right: {right}}}
"""
_DEFINITIONS = '''\
"""The layers as Dagster definitions, for `dagster dev` or a deployment of your own.

To add assets that depend on layers, merge them in with `dagster.Definitions.merge`, and put
`definitions: definitions.py` in {config} so that `spatial-assets run` and `dev` see them too.
"""

from pathlib import Path

from spatial_assets import build_definitions

defs = build_definitions(Path(__file__).with_name({config!r}))
'''
_WORKSPACE = """\
load_from:
  - python_file:
      relative_path: definitions.py
"""


def write_project(config: Path, layers: list[FoundLayer]) -> list[Path]:
    """Write a new project's files, and return those that were written.

    A file that exists already is left as it is.
    """
    blocks = [
        f"  {layer.name}:  # {one_line(layer.summary)}\n"
        + "".join(f"    {line}\n" for line in layer.settings)
        for layer in layers
    ]
    spatial = [layer.name for layer in layers if AS_TABLE not in layer.settings]
    example = _TAIL.format(left=spatial[-1], right=spatial[0]) if spatial else ""
    files = {
        config: _HEAD + "\n".join(blocks) + example,
        config.with_name(SCHEMA): schema_text(),
        config.with_name("definitions.py"): _DEFINITIONS.format(config=config.name),
        config.with_name("workspace.yaml"): _WORKSPACE,
    }

    written = [path for path in files if not path.exists()]
    with storage_failures(config):
        for path in written:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(files[path], encoding="utf-8")
    return written
