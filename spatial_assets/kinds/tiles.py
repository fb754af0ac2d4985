"""`tiles`: one PMTiles file, with a tile layer for each input."""

import math
from pathlib import Path
from typing import ClassVar, Self

from pydantic import Field, model_validator

from checks.completeness import Completeness
from checks.core.check import Check
from checks.core.criteria import Criteria
from checks.core.report import Report, Result
from checks.core.scan import Tally
from checks.geometry.extent import Extent
from resources.exports.base import Export
from resources.exports.files import PMTiles
from spatial_assets.fields import Names
from spatial_assets.gate.validation import Validation
from spatial_assets.kinds.base import Layer, Materials

# Web maps stretch zoom 14 to street level. A wide layer stops sooner, or its tiles run to millions.
DEEPEST_ZOOM = 14
MOST_TILES = 20_000
_WORLD_SQUARE_DEGREES = 360 * 170


class TilesLayer(Layer):
    tiles: Names
    min_zoom: int = Field(default=0, ge=0, le=22)
    max_zoom: int | None = Field(default=None, ge=0, le=22)

    kind = "tiles"
    shaping_keys: ClassVar[set[str]] = {"tiles", "min_zoom", "max_zoom"}
    has_features = False

    @model_validator(mode="after")
    def _zooms_ascend(self) -> Self:
        if self.max_zoom is not None and self.max_zoom < self.min_zoom:
            raise ValueError("max_zoom is below min_zoom")
        return self

    @property
    def parents(self) -> tuple[str, ...]:
        return self.tiles

    @property
    def export_kinds(self) -> list[type[Export]]:
        return [PMTiles]

    def checks(self, last: Report | None = None) -> list[Check]:
        return [Completeness()]

    def validation(
        self, materials: Materials, criteria: Criteria, folder: Path, *, write: bool = True
    ) -> Validation:
        written = self._write(materials, folder / "data.pmtiles")
        counts = {name: report.tally.located for name, report in materials.reports.items()}
        message = f"The tiles hold {', '.join(written) or 'nothing'}."
        if missing := [name for name, count in counts.items() if count and name not in written]:
            message = f"No tile holds any feature of {', '.join(missing)}."
        result = Result(Completeness.name, not missing, message, acceptable=False)
        total = sum(counts.values())
        return Validation(Report([result], Tally(None, total, total, 0, 0)), folder, criteria)

    def _write(self, materials: Materials, path: Path) -> list[str]:
        """Returns the names of the layers that the file holds."""
        from resources.formats.exporting import tile_layers, write_no_tiles, write_tiles

        extents = [report.extent for report in materials.reports.values() if report.extent]
        if not extents:
            write_no_tiles(path)
            return []
        files = dict(zip(self.tiles, materials.files, strict=True))
        write_tiles(files, path, (self.min_zoom, self._deepest_zoom(extents)))
        return tile_layers(path)

    def _deepest_zoom(self, extents: list[Extent]) -> int:
        if self.max_zoom is not None:
            return self.max_zoom
        share = max(e.width * (e.north - e.south) for e in extents) / _WORLD_SQUARE_DEGREES
        affordable = int(math.log(MOST_TILES / share, 4)) if share else DEEPEST_ZOOM
        return max(min(DEEPEST_ZOOM, affordable), self.min_zoom)
