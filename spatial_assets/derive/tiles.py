"""`tiles`: one PMTiles file, with a tile layer for each input."""

import math
from collections.abc import Mapping
from pathlib import Path

from resources.formats.exporting import tile_layers, write_no_tiles, write_tiles
from spatial_assets.config import TilesLayer
from spatial_assets.gate.report import Report

# Web maps stretch zoom 14 to street level. A wide layer stops sooner, or its tiles run to millions.
DEEPEST_ZOOM = 14
MOST_TILES = 20_000


def build_tiles(
    layer: TilesLayer, files: Mapping[str, Path], reports: Mapping[str, Report], path: Path
) -> list[str]:
    """Returns the names of the layers that the file holds."""
    extents = [report.extent for report in reports.values() if report.extent]
    if not extents:
        write_no_tiles(path)
        return []
    share = max((e.width * (e.north - e.south) / (360 * 170) for e in extents), default=0)
    affordable = int(math.log(MOST_TILES / max(share, 1e-12), 4))
    deepest = (
        layer.max_zoom
        if layer.max_zoom is not None
        else max(min(DEEPEST_ZOOM, affordable), layer.min_zoom)
    )
    write_tiles(files, path, (layer.min_zoom, deepest))
    return tile_layers(path)
