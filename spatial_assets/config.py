"""The model of `layers.yaml`. `docs/configuration.md` describes each key."""

import re
from datetime import time, timedelta
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    model_validator,
)

from checks.geometry.extent import Extent
from resources.errors import redact
from spatial_assets.values import parse_crs, parse_duration, parse_encoding, parse_extent

KINDS = ("source", "join", "nearest", "measure", "tiles", "python")


def _layer_name(name: str) -> str:
    # It becomes a file, a table, an asset key and a metrics label.
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,62}", name):
        raise ValueError("a layer's name is a letter, then up to 62 letters, digits or underscores")
    return name


def _listed(value: object) -> object:
    return [word.strip() for word in value.split(",")] if isinstance(value, str) else value


def _address(value: object) -> str:
    text = str(value).strip()
    return text if "://" in text else text.replace("\\", "/")


def _share(value: object) -> object:
    return float(value[:-1]) / 100 if isinstance(value, str) and value.endswith("%") else value


def _clock(value: object) -> object:
    if value is False or str(value).lower() in ("off", "false", "no", "never"):
        return None
    return value.zfill(5) if isinstance(value, str) else value


Name = Annotated[str, AfterValidator(_layer_name)]
Names = Annotated[tuple[str, ...], BeforeValidator(_listed), Field(min_length=1)]
Address = Annotated[str, BeforeValidator(_address), Field(min_length=1)]
Crs = Annotated[str, BeforeValidator(parse_crs)]
Duration = Annotated[timedelta, BeforeValidator(parse_duration)]
Share = Annotated[float, BeforeValidator(_share), Field(ge=0, le=1)]


class _Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    def __repr__(self) -> str:
        return redact(super().__repr__())

    __str__ = __repr__


class Override(_Model):
    declared: Crs
    actual: Crs
    swap_axes: bool = False
    wrap: bool = False


class Alerts(_Model):
    failures_per_hour: float = Field(default=20, ge=0)
    clean_for: Duration = timedelta(days=30)


class Layer(_Model):
    description: str | None = None
    source_group: str | None = Field(default=None, pattern=r"^[\w][\w .-]{0,62}$")

    @property
    def parents(self) -> tuple[str, ...]:
        return ()


class FeatureLayer(Layer):
    extent: Annotated[Extent, BeforeValidator(parse_extent)] | None = None
    invalid: Literal["block", "repair"] = "block"
    quarantine_up_to: Annotated[Share, Field(lt=1)] = 0
    allow_empty: bool = False
    max_loss: Share = 0.5
    exports: Annotated[tuple[Literal["gpkg", "fgb", "postgis"], ...], BeforeValidator(_listed)] = ()


class SourceLayer(FeatureLayer):
    source: Address
    layer: str | None = None
    crs: Crs | None = None
    encoding: Annotated[str, AfterValidator(parse_encoding)] | None = None
    override: Override | None = None
    expected_every: Duration | None = None
    alerts: Alerts = Alerts()


class Pair(_Model):
    left: str
    right: str


class Join(Pair):
    predicate: Literal[
        "intersects", "within", "contains", "covers", "covered_by", "touches", "crosses", "overlaps"
    ] = "intersects"
    how: Literal["inner", "left"] = "inner"


class Nearest(Pair):
    within_m: float | None = Field(default=None, gt=0)


class MatchingLayer(FeatureLayer):
    max_match_drop: Share = 0.5


class JoinLayer(MatchingLayer):
    join: Join

    @property
    def parents(self) -> tuple[str, ...]:
        return self.join.left, self.join.right


class NearestLayer(MatchingLayer):
    nearest: Nearest

    @property
    def parents(self) -> tuple[str, ...]:
        return self.nearest.left, self.nearest.right


class MeasureLayer(FeatureLayer):
    measure: str

    @property
    def parents(self) -> tuple[str, ...]:
        return (self.measure,)


class PythonLayer(FeatureLayer):
    python: str = Field(pattern=r"^[^:]+:\w+$")
    inputs: Names

    @property
    def parents(self) -> tuple[str, ...]:
        return self.inputs


class TilesLayer(Layer):
    tiles: Names
    min_zoom: int = Field(default=0, ge=0, le=22)
    max_zoom: int | None = Field(default=None, ge=0, le=22)

    @property
    def parents(self) -> tuple[str, ...]:
        return self.tiles

    @model_validator(mode="after")
    def _zooms_ascend(self) -> Self:
        if self.max_zoom is not None and self.max_zoom < self.min_zoom:
            raise ValueError("max_zoom is below min_zoom")
        return self


def kind_of(layer: Any) -> str | None:
    keys = layer if isinstance(layer, dict) else getattr(layer, "__dict__", ())
    return next((kind for kind in KINDS if kind in keys), None)


AnyLayer = Annotated[
    Annotated[SourceLayer, Tag("source")]
    | Annotated[JoinLayer, Tag("join")]
    | Annotated[NearestLayer, Tag("nearest")]
    | Annotated[MeasureLayer, Tag("measure")]
    | Annotated[TilesLayer, Tag("tiles")]
    | Annotated[PythonLayer, Tag("python")],
    Discriminator(
        kind_of,
        custom_error_type="no_kind",
        custom_error_message=f"a layer needs one of the keys {', '.join(KINDS)}",
    ),
]


class ProjectConfig(_Model):
    layers: dict[Name, AnyLayer] = Field(min_length=1)
    store: Address = "published"
    archive: Address | None = None
    ledger: Address | None = None
    postgis: Address | None = None
    broker: Address | None = None
    definitions: Address | None = None
    keep_versions: int = Field(default=5, ge=1)
    schedule: Annotated[time | None, BeforeValidator(_clock)] = time(3)
    timezone: ZoneInfo = ZoneInfo("UTC")
    poll_every: Duration = timedelta(seconds=15)
    settle: Duration = timedelta(seconds=2)

    @model_validator(mode="after")
    def _layers_fit_together(self) -> Self:
        lowered: dict[str, str] = {}
        for name, layer in self.layers.items():
            where = f"layers.{name}.{kind_of(layer)}"
            if lowered.setdefault(name.lower(), name) != name:
                raise ValueError(
                    f"layers.{name}: differs from {lowered[name.lower()]} only in case"
                )
            for parent in layer.parents:
                if parent not in self.layers:
                    raise ValueError(f'{where}: there is no layer "{parent}"')
                if isinstance(self.layers[parent], TilesLayer):
                    raise ValueError(f'{where}: "{parent}" is a tile set, which cannot be an input')
            if isinstance(layer, FeatureLayer) and "postgis" in layer.exports and not self.postgis:
                raise ValueError(f"layers.{name}.exports: postgis needs a top-level `postgis:` URL")
        try:
            TopologicalSorter(
                {name: layer.parents for name, layer in self.layers.items()}
            ).prepare()
        except CycleError as cycle:
            raise ValueError(f"layers: {' feeds '.join(cycle.args[1])}, which is a cycle") from None
        return self
