"""`tiles`: one PMTiles file, with a tile layer for each input."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

from pydantic import Field, model_validator

from spatial_assets.checks.completeness import Completeness
from spatial_assets.checks.core.caution import Caution
from spatial_assets.checks.core.check import Check
from spatial_assets.checks.core.criteria import Criteria
from spatial_assets.checks.core.report import CheckResult, Report, numbered
from spatial_assets.checks.core.tally import Tally
from spatial_assets.gate.validation import Validation
from spatial_assets.geo.geometry.arrays import MAJORITY, Mask
from spatial_assets.layers.base import Layer, LayerInputs
from spatial_assets.layers.settings.fields import Names
from spatial_assets.layers.zooms import LIMIT_OF_CUTS, SMALL_SHARE, Layout, deepest_zoom, extra_cuts
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.exports.base import Export
from spatial_assets.resources.exports.files import PMTiles
from spatial_assets.resources.formats.pmtiles import mercator
from spatial_assets.resources.storage.digests import checksums
from spatial_assets.wording import MOST_NAMES, counted

if TYPE_CHECKING:
    from spatial_assets.resources.formats.pmtiles.writer import Tiling


class TilesLayer(Layer):
    """A set of vector tiles that is cut from other layers. It cannot be an input itself."""

    tiles: Names
    min_zoom: int = Field(default=0, ge=0, le=22)
    max_zoom: int | None = Field(default=None, ge=0, le=22)
    """The deepest zoom. If it is None, `zooms.deepest_zoom` chooses one."""

    kind = "tiles"
    shaping_keys: ClassVar[set[str]] = {"tiles", "min_zoom", "max_zoom", "credit"}
    has_features = False

    @model_validator(mode="after")
    def _zooms_ascend(self) -> Self:
        if self.max_zoom is not None and self.max_zoom < self.min_zoom:
            raise ValueError("max_zoom is below min_zoom")
        return self

    @property
    def parents(self) -> tuple[str, ...]:
        """The layers in `tiles`, each of which becomes one tile layer."""
        return self.tiles

    @property
    def export_kinds(self) -> list[type[Export]]:
        """Only the PMTiles file itself."""
        return [PMTiles]

    def checks(self, last: Report | None = None) -> list[Check]:
        """Return a tile set's one check, `completeness`, whose result `validation` works out."""
        return [Completeness()]

    def run_gate(
        self, layer_inputs: LayerInputs, criteria: Criteria, folder: Path, *, write: bool = True
    ) -> Validation:
        """Write the tiles to `folder`, and check that the deepest zoom holds every feature.

        The tiles do not go through the gate's pass, and are written whatever `write` says.

        Raises:
            ConfigError: The features would reach too many tiles at the deepest zoom.
        """
        from spatial_assets.resources.formats.pmtiles.writer import (  # slow to import
            TileInput,
            write_tiles,
        )

        files = dict(zip(self.tiles, layer_inputs.files, strict=True))
        layouts = {name: Layout.of(file) for name, file in files.items()}
        advised = max(deepest_zoom(layouts.values()), self.min_zoom)
        zoom = advised if self.max_zoom is None else self.max_zoom
        if (cuts := extra_cuts(layouts.values(), zoom)) > LIMIT_OF_CUTS:
            raise ConfigError(
                f"At zoom {zoom} its features reach about {cuts / 1e6:,.0f} million tiles, past "
                f"the limit of {LIMIT_OF_CUTS // 10**6} million. Lower `max_zoom` or `min_zoom` "
                "in layers.yaml, or remove those settings."
            )

        inputs = {
            name: TileInput(files[name], each.located, each.undrawable(zoom))
            for name, each in layouts.items()
        }
        zooms = range(self.min_zoom, zoom + 1)
        tiling = write_tiles(inputs, folder / "data.pmtiles", zooms, layer_inputs.credit)

        counts = {name: int(layout.located.sum()) for name, layout in layouts.items()}
        held = ", ".join(f"{count:,} of {name}" for name, count in counts.items())
        faults = list(_faults(layouts, tiling, zoom, advised))
        message = " ".join(faults) or f"Zoom {zoom} holds every feature: {held}."
        result = CheckResult(
            Completeness.name, not faults, message, acceptable=False, figures={"max_zoom": zoom}
        )
        total = sum(counts.values())
        tally = Tally(None, total, total, 0, 0)
        warnings = list(_warnings(layouts, tiling, zoom, advised))
        report = Report([result], tally, cautions=[*map(Caution, warnings)])
        return Validation(report, folder, criteria, checksums=checksums(folder))


def _faults(
    layouts: Mapping[str, Layout], tiling: "Tiling", zoom: int, advised: int
) -> Iterator[str]:
    """Yield a sentence for each input that is mostly polar, lost rows, or is too small to draw."""
    deeper = f"Set `max_zoom: {advised}` in layers.yaml, or leave it out."
    for name, layout in layouts.items():
        count = layout.located.sum()
        whole = f"of {counted(count)} in {name}"
        # These rows were widened, though the advised zoom would draw them as they are.
        blurred = tiling.stood_in[name] & ~layout.polar & (layout.sizes > mercator.unit(advised))
        if layout.polar.sum() > MAJORITY * count:
            yield (
                f"{layout.polar.sum():,} {whole} lie beyond {mercator.EDGE_DEGREES:.2f}°, where "
                f"web maps end. Take {name} out of `tiles` in layers.yaml."
            )
        elif tiling.lost[name].any():
            advice = deeper if zoom < advised else f"Set `max_zoom` above {zoom} in layers.yaml."
            lost = tiling.lost[name]
            yield f"Zoom {zoom} lacks {lost.sum():,} {whole} ({_rows(lost)}). {advice}"
        elif zoom < advised and blurred.sum() > max(SMALL_SHARE * count, 1):
            yield f"{blurred.sum():,} {whole} are too small to draw at zoom {zoom}. {deeper}"


def _warnings(
    layouts: Mapping[str, Layout], tiling: "Tiling", zoom: int, advised: int
) -> Iterator[str]:
    """Yield sentences on the rows that were widened or moved, and on a tile that is too large."""
    for name, layout in layouts.items():
        changed = tiling.stood_in[name] & ~tiling.lost[name]
        if (small := changed & ~layout.polar).any():
            yield (
                f"Too small or thin for zoom {zoom}, and widened by a tile unit: "
                f"{counted(small.sum())} of {name} ({_rows(small)})."
            )
        if (polar := changed & layout.polar).any():
            yield (
                f"Beyond {mercator.EDGE_DEGREES:.2f}°, and drawn at the map's edge: "
                f"{counted(polar.sum())} of {name} ({_rows(polar)})."
            )
    if zoom < advised and tiling.largest_bytes > mercator.TILE_BYTES:
        yield (
            f"The largest tile is {tiling.largest_bytes / 1e6:.1f} MB, which is slow to load. "
            f"`max_zoom: {advised}` would divide it."
        )


def _rows(rows: Mask) -> str:
    """Return words that name the first of these rows, such as "first rows 3, 8"."""
    first = numbered(rows)[:MOST_NAMES]
    return f"row {first[0]}" if rows.sum() == 1 else f"first rows {', '.join(map(str, first))}"
