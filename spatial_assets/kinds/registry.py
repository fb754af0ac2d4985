"""The kinds of layer, by the key that marks each in `layers.yaml`."""

from typing import TYPE_CHECKING, Annotated, Union

from pydantic import Discriminator, Tag

from spatial_assets.kinds.base import Layer
from spatial_assets.kinds.join import JoinLayer
from spatial_assets.kinds.measure import MeasureLayer
from spatial_assets.kinds.nearest import NearestLayer
from spatial_assets.kinds.python import PythonLayer
from spatial_assets.kinds.source import SourceLayer
from spatial_assets.kinds.sql import SqlLayer
from spatial_assets.kinds.tiles import TilesLayer
from spatial_assets.kinds.union import UnionLayer

_MODELS = (
    SourceLayer, JoinLayer, NearestLayer, MeasureLayer, TilesLayer, PythonLayer, UnionLayer,
    SqlLayer,
)  # fmt: skip
KINDS: dict[str, type[Layer]] = {model.kind: model for model in _MODELS}


def _kind_of(layer: object) -> str | None:
    if isinstance(layer, dict):
        return next((kind for kind in KINDS if kind in layer), None)
    return layer.kind if isinstance(layer, Layer) else None


if TYPE_CHECKING:
    AnyLayer = Layer
else:
    AnyLayer = Annotated[
        Union[*(Annotated[model, Tag(kind)] for kind, model in KINDS.items())],
        Discriminator(
            _kind_of,
            custom_error_type="no_kind",
            custom_error_message=f"a layer needs one of the keys {', '.join(KINDS)}",
        ),
    ]
