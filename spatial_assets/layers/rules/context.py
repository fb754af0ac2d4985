"""What rules can use while a layer passes through the gate."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from spatial_assets.checks.core.scan import Batch
from spatial_assets.gate.crs_change import CrsChange
from spatial_assets.geo.geometry.wkb import Shapes
from spatial_assets.geo.proj import area
from spatial_assets.geo.proj.grids import Grids
from spatial_assets.geo.proj.interpretation import WGS84, Interpretation, label
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.formats.artifacts.delivered import Delivered
from spatial_assets.resources.formats.artifacts.row_keys import RowFinder
from spatial_assets.resources.sql.engine import Engine, running_engine


class ReferenceLayer(NamedTuple):
    """The published version of a layer that a rule names."""

    artifact: Path
    delivered: Callable[[], Delivered | None]


class Inherited(NamedTuple):
    """The geometry of a derived layer's inputs, as it was delivered."""

    delivered: Delivered
    finder: RowFinder


@dataclass(frozen=True)
class RuleInputs:
    reference_layer: Callable[[str], ReferenceLayer]
    """Raises `FrozenLayerError` if it has no version that may be used."""
    inherited: Callable[[], Inherited | None] = lambda: None


class Geometry(NamedTuple):
    shapes: Shapes
    """Null where a row is invalid or has no place, which other checks fault."""
    crs: str


@dataclass
class RuleContext:
    rule_inputs: RuleInputs
    root: Path
    scratch: Path
    grids: Grids | None
    stack: ExitStack
    timeout: timedelta
    """The layer's."""
    _batch: Batch | None = field(default=None, init=False)
    _geometries: dict[str | None, Geometry] = field(default_factory=dict, init=False)
    """Of that batch, by the CRS that was asked for."""
    _changes: dict[tuple[str, str], CrsChange] = field(default_factory=dict, init=False)

    @cached_property
    def engine(self) -> Engine:
        return self.stack.enter_context(running_engine())

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    @cached_property
    def _inherited(self) -> Inherited | None:
        return self.rule_inputs.inherited()

    def crs_change(self, source: str, target: str) -> CrsChange:
        if (source, target) not in self._changes:
            self._changes[source, target] = CrsChange(source, target)
        return self._changes[source, target]

    def geometry(self, batch: Batch, crs: str | None = None) -> Geometry:
        """As it was delivered, or in `crs`. Each is worked out once for all rules."""
        if batch is not self._batch:
            own = self._as_delivered(batch)
            self._batch, self._geometries = batch, {None: own, own.crs: own}
        if crs is not None and crs not in self._geometries:
            self._geometries[crs] = self._transformed(batch, self._geometries[None], crs)
        return self._geometries[crs]

    def _transformed(self, batch: Batch, own: Geometry, crs: str) -> Geometry:
        changed = self.crs_change(own.crs, crs).apply(own.shapes)
        to, published = Interpretation(crs), batch.published
        gaps_m = area.area_gaps_m(to, published.run_bounds(published.points()))
        if changed.lost.any() or (gaps_m > area.far_m(to)).any():
            raise ConfigError(f"Its `crs`, {label(crs)}, is not for where some features lie.")
        return Geometry(changed.shapes, crs)

    def _as_delivered(self, batch: Batch) -> Geometry:
        if batch.crs == WGS84 and (inherited := self._inherited):
            rows, is_there = inherited.finder.find(batch.delivered.column())
            assert is_there.all()  # such a layer changes no geometry
            return Geometry(inherited.delivered.take(rows), inherited.delivered.crs)
        return Geometry(batch.sound(), batch.crs)
