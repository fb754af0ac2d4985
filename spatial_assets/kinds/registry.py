"""The kinds of layer, by the key that marks each in `layers.yaml`."""

from typing import TYPE_CHECKING

from spatial_assets.kinds.base import Layer
from spatial_assets.kinds.join import JoinLayer
from spatial_assets.kinds.measure import MeasureLayer
from spatial_assets.kinds.nearest import NearestLayer
from spatial_assets.kinds.python import PythonLayer
from spatial_assets.kinds.source import SourceLayer
from spatial_assets.kinds.sql import SqlLayer
from spatial_assets.kinds.tiles import TilesLayer
from spatial_assets.kinds.union import UnionLayer
from spatial_assets.marked_union import marked_union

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
