"""A derived layer's definition, as features that the gate can read like any delivery."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from resources.formats.features import Features
from spatial_assets.config import FeatureLayer, JoinLayer, MeasureLayer, NearestLayer, PythonLayer


class Operation(Protocol):
    def open(self) -> AbstractContextManager[Features]: ...

    def match_rate(self) -> float | None:
        """The share of left rows that matched, once the features have been read."""


def operation_of(layer: FeatureLayer, inputs: list[Path], root: Path) -> Operation:
    # Imported on demand: each brings in SciPy, pandas or neither.
    if isinstance(layer, JoinLayer):
        from spatial_assets.derive.join import SpatialJoin

        return SpatialJoin(layer.join, *inputs)
    if isinstance(layer, NearestLayer):
        from spatial_assets.derive.nearest import NearestJoin

        return NearestJoin(layer.nearest, *inputs)
    if isinstance(layer, MeasureLayer):
        from spatial_assets.derive.measure import Measure

        return Measure(layer.measure, *inputs)
    from spatial_assets.derive.function import UserFunction

    assert isinstance(layer, PythonLayer)
    return UserFunction(root, layer.python, inputs)
