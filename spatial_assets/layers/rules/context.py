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
    """A function that returns its geometry as delivered; None if in EPSG:4326 or several CRSs."""


class Inherited(NamedTuple):
    """The geometry of a derived layer's inputs, as it was delivered."""

    delivered: Delivered
    finder: RowFinder
    """The means to find a row of `delivered` by its published geometry."""


@dataclass(frozen=True)
class RuleInputs:
    """The functions by which rules reach other layers. Nothing is loaded until a rule asks."""

    reference_layer: Callable[[str], ReferenceLayer]
    """A function that returns a reference layer by its name.

    It raises `FrozenLayerError` if that layer has no version that may be used.
    """
    inherited: Callable[[], Inherited | None] = lambda: None
    """A function that returns the inputs' geometry as delivered.

    It returns None unless the layer passes on geometry that was delivered in one CRS other than
    EPSG:4326.
    """


class Geometry(NamedTuple):
    """A batch's geometry as a rule is given it, with the CRS that it is in."""

    shapes: Shapes
    """The shapes; null where a row is invalid or has no place, which other checks fault."""
    crs: str


@dataclass
class RuleContext:
    """What all the rules of a layer share during one validation."""

    rule_inputs: RuleInputs
    root: Path
    scratch: Path
    grids: Grids | None
    stack: ExitStack
    """The stack that closes the rules' files and the SQL engine when the validation ends."""
    timeout: timedelta
    """The layer's `timeout`, for a rule that has none of its own."""
    _batch: Batch | None = field(default=None, init=False)
    _geometries: dict[str | None, Geometry] = field(default_factory=dict, init=False)
    """The geometry of `_batch`, by the CRS that was asked for."""
    _changes: dict[tuple[str, str], CrsChange] = field(default_factory=dict, init=False)

    @cached_property
    def engine(self) -> Engine:
        """The SQL engine, which is started on first use and runs until the validation ends."""
        return self.stack.enter_context(running_engine())

    def new_folder(self) -> Path:
        """Create an empty scratch folder, and return its path."""
        return Path(tempfile.mkdtemp(dir=self.scratch))

    @cached_property
    def _inherited(self) -> Inherited | None:
        return self.rule_inputs.inherited()

    def crs_change(self, source: str, target: str) -> CrsChange:
        """Return the `CrsChange` from one CRS to another, which is made once for all the rules."""
        if (source, target) not in self._changes:
            self._changes[source, target] = CrsChange(source, target)
        return self._changes[source, target]

    def geometry(self, batch: Batch, crs: str | None = None) -> Geometry:
        """Return a batch's geometry as it was delivered, or in `crs` if that is given.

        It is worked out once for all the rules. A `crs` that is not meant for where the features
        lie raises a `ConfigError`.
        """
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
            raise ConfigError(
                f"Its `crs`, {label(crs)}, is not for where some features lie. Choose a CRS whose "
                "area of use covers the layer."
            )
        return Geometry(changed.shapes, crs)

    def _as_delivered(self, batch: Batch) -> Geometry:
        """Return the batch's geometry as it was delivered, to this layer or to its inputs."""
        if batch.crs is None:
            raise ConfigError("The layer is a table, and has no geometry.")
        if batch.crs == WGS84 and (inherited := self._inherited):
            rows, is_there = inherited.finder.find(batch.delivered.column())
            assert is_there.all()  # such a layer changes no geometry
            return Geometry(inherited.delivered.take(rows), inherited.delivered.crs)
        return Geometry(batch.sound(), batch.crs)
