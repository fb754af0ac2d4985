"""The kinds of layer, by the key that marks each in `layers.yaml`."""

from typing import TYPE_CHECKING

from spatial_assets.layers.base import Layer
from spatial_assets.layers.joins.join import JoinLayer
from spatial_assets.layers.joins.measure import MeasureLayer
from spatial_assets.layers.joins.nearest import NearestLayer
from spatial_assets.layers.python import PythonLayer
from spatial_assets.layers.settings.marked_union import marked_union
from spatial_assets.layers.source import SourceLayer
from spatial_assets.layers.sql import SqlLayer
from spatial_assets.layers.tiles import TilesLayer
from spatial_assets.layers.union import UnionLayer

_MODELS = (
    SourceLayer, JoinLayer, NearestLayer, MeasureLayer, TilesLayer, PythonLayer, UnionLayer,
    SqlLayer,
)  # fmt: skip
KINDS: dict[str, type[Layer]] = {model.kind: model for model in _MODELS}


if TYPE_CHECKING:
    AnyLayer = Layer
else:
    AnyLayer = marked_union(
        KINDS, Layer, "no_kind", f"a layer needs one of the keys {', '.join(KINDS)}"
    )
