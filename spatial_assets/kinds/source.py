"""`source`: a layer that a publisher delivers."""

from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from checks.core import criteria
from checks.core.criteria import Criteria
from checks.crs.interpretation import Interpretation
from resources.formats.features import ReadOptions
from resources.formats.reading import open_features
from spatial_assets.fields import Address, Crs, Duration, LongEdges, Model
from spatial_assets.gate.validation import Opener
from spatial_assets.kinds.base import FeatureLayer, Materials
from spatial_assets.values import parse_encoding, parse_xy


def _supported_matches(value: object) -> object:
    if value == "all":
        raise ValueError("`all` is not supported. Give each part a layer, or merge the files")
    return value


class Override(Model):
    declared: Crs
    actual: Crs
    swap_axes: bool = False
    wrap: bool = False


class Alerts(Model):
    failures_per_hour: float = Field(default=20, ge=0)
    clean_for: Duration = timedelta(days=30)


class SourceLayer(FeatureLayer):
    source: Address
    matches: Annotated[Literal["newest"], BeforeValidator(_supported_matches)] | None = None
    layer: str | None = None
    crs: Crs | None = None
    encoding: Annotated[str, AfterValidator(parse_encoding)] | None = None
    xy: Annotated[tuple[str, ...], BeforeValidator(parse_xy)] | None = None
    long_edges: LongEdges = None
    override: Override | None = None
    expected_every: Duration | None = None
    alerts: Alerts = Alerts()

    kind = "source"
    shaping_keys: ClassVar[set[str]] = {"layer", "crs", "encoding", "xy", "long_edges", "override"}
    unjudged_keys = FeatureLayer.unjudged_keys | {"source", "matches", "expected_every", "alerts"}

    @property
    def reading(self) -> ReadOptions:
        return ReadOptions.of(self.layer, self.encoding, self.crs, self.xy)

    def criteria(self) -> Criteria:
        override = None
        if given := self.override:
            actual = Interpretation(given.actual, given.swap_axes, given.wrap)
            override = criteria.Override(given.declared, actual)
        return replace(
            super().criteria(), crs=self.crs, override=override, long_edges=self.long_edges
        )

    def features(self, materials: Materials) -> Opener:
        options = replace(self.reading, text_columns=materials.text_columns)
        return partial(open_features, materials.files[0], options, materials.scratch)
