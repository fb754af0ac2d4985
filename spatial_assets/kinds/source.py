"""`source`: a layer that a publisher delivers."""

import re
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from checks.core import criteria
from checks.core.criteria import Criteria
from checks.crs.interpretation import Interpretation
from resources.formats.features import ReadOptions
from resources.formats.reading import open_features
from resources.sources.base import Source, SourceSettings
from resources.sources.registry import WEB_SOURCES, source_of
from spatial_assets.fields import Address, Crs, Duration, Headers, LongEdges, Model
from spatial_assets.gate.validation import Opener
from spatial_assets.kinds.base import FeatureLayer, Materials
from spatial_assets.values import parse_encoding, parse_xy

if TYPE_CHECKING:
    ServiceName = str
else:
    ServiceName = Literal[*WEB_SOURCES]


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
    service: ServiceName | None = None
    headers: Headers = Field(default_factory=dict)
    poll_every: Duration | None = None
    matches: Literal["newest", "all"] | None = None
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
    unjudged_keys = FeatureLayer.unjudged_keys | {
        "source", "service", "headers", "poll_every", "matches", "expected_every", "alerts",
    }  # fmt: skip

    @model_validator(mode="after")
    def _settings_suit_the_source(self) -> Self:
        for key in ("service", "headers"):
            if getattr(self, key) and not re.match(r"(?i)https?://", self.source):
                raise ValueError(f"`{key}` is for a source at an http(s) address")
        return self

    @property
    def plain_headers(self) -> dict[str, str]:
        return {name: value.get_secret_value() for name, value in self.headers.items()}

    def open_source(self, root: Path, settle_s: float = 0) -> Source:
        return source_of(
            SourceSettings(
                self.source,
                root,
                self.reading,
                settle_s,
                self.matches,
                self.service,
                self.plain_headers,
            )
        )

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
