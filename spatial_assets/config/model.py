"""The model of `layers.yaml`. `docs/configuration.md` describes each key."""

from datetime import time, timedelta
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Self
from urllib.parse import parse_qs, urlencode
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, model_validator

from spatial_assets.config.defaults import DEFAULT_KEYS, OWN_KEYS, with_defaults
from spatial_assets.geo.proj.interpretation import WGS84
from spatial_assets.layers.base import FeatureLayer
from spatial_assets.layers.registry import AnyLayer
from spatial_assets.layers.settings.fields import (
    Address,
    Clock,
    Duration,
    ExportCrs,
    KeyPrefix,
    Model,
    Name,
    Notify,
    WebPage,
)
from spatial_assets.layers.source import SourceLayer
from spatial_assets.layers.tables import table_as_input
from spatial_assets.resources.credit import Credit
from spatial_assets.resources.exports.base import Export, ExportSettings


def _with_certificate_checks(broker: str) -> str:
    """Return the broker's URL, with `ssl_cert_reqs=required` as the default for `rediss://`.

    Without that option, Celery checks no certificate for its queue, and cannot store results at
    all.
    """
    address, _, query = broker.partition("?")
    if not address.startswith("rediss://"):
        return broker
    options = {"ssl_cert_reqs": ["required"]} | parse_qs(query)
    return f"{address}?{urlencode(options, doseq=True)}"


class ProjectConfig(Model):
    """The settings of a whole project: its layers, where they are stored, and when they run."""

    layers: dict[Name, AnyLayer] = Field(min_length=1)
    defaults: dict[str, Any] = Field(default_factory=dict, repr=False)
    key_prefix: KeyPrefix = ()
    store: Address = "published"
    archive: Address | None = None
    ledger: Address | None = None
    postgis: Address | None = None
    broker: Annotated[Address, AfterValidator(_with_certificate_checks)] | None = None
    definitions: Address | None = None
    notify: Notify = ()
    ui_url: WebPage | None = None
    report_url: WebPage | None = None
    export_crs: ExportCrs = WGS84
    keep_versions: int = Field(default=5, ge=1)
    keep_for: Duration | None = None
    keep_runs_for: Duration = timedelta(days=14)
    schedule: Clock = time(3)
    timezone: ZoneInfo = ZoneInfo("UTC")
    poll_every: Duration = timedelta(seconds=15)
    settle: Duration = timedelta(seconds=2)

    @model_validator(mode="before")
    @classmethod
    def _layers_get_the_defaults(cls, given: Any) -> Any:
        if not (isinstance(given, dict) and isinstance(layers := given.get("layers"), dict)):
            return given
        defaults = given.get("defaults", {})
        if not isinstance(defaults, dict):
            raise ValueError("defaults: give keys with their values, such as {exports: [gpkg]}")
        for key in defaults.keys() - DEFAULT_KEYS:
            close = get_close_matches(str(key).lower(), sorted(DEFAULT_KEYS), 1)
            problem = (
                f'unknown key; did you mean "{close[0]}"' if close else "no layer has this key"
            )
            if key in OWN_KEYS:
                problem = "this key can have no default, so give it to each layer that needs it"
            raise ValueError(f"defaults.{key}: {problem}")

        merged = {
            name: with_defaults(layer, defaults) if isinstance(layer, dict) else layer
            for name, layer in layers.items()
        }
        return given | {"layers": merged}

    @property
    def renames(self) -> dict[str, str]:
        """The former name of each layer that has `renamed_from`."""
        return {name: each.renamed_from for name, each in self.layers.items() if each.renamed_from}

    @property
    def sources(self) -> dict[str, SourceLayer]:
        """The layers that are delivered and not derived, by name."""
        return {name: each for name, each in self.layers.items() if isinstance(each, SourceLayer)}

    def credit(self, name: str) -> Credit:
        """Return the credit that is due for a layer: its own, and that of all its ancestors."""
        names = [name]
        for each in names:  # the list grows as it is gone through
            names += [parent for parent in self.layers[each].parents if parent not in names]
        return Credit.of((self.layers[n].license, self.layers[n].attribution) for n in names)

    def export_settings(self, name: str, kind: type[Export]) -> ExportSettings:
        """Return the settings for one kind of export of the named layer.

        The layer's own `export_crs` goes before the project's.
        """
        layer, url = self.layers[name], getattr(self, kind.url_key) if kind.url_key else None
        if not isinstance(layer, FeatureLayer):
            return ExportSettings(url)
        crs = (layer.export_crs or self.export_crs) if layer.has_geometry else WGS84
        return ExportSettings(
            url=url,
            crs=crs,
            table=layer.export_table,
            schema=layer.export_schema,
            is_multi=layer.export_multi,
            key=layer.key,
            credit=self.credit(name),
            is_sorted=layer.order == "spatial",
        )

    @model_validator(mode="after")
    def _each_former_name_is_free(self) -> Self:
        successors: dict[str, str] = {}
        for name, former in self.renames.items():
            where = f"layers.{name}.renamed_from"
            if former in self.layers:
                raise ValueError(f"{where}: {former} is still a layer, and keeps its own history")
            if former.lower() == name.lower():
                raise ValueError(
                    f"{where}: some disks take names that differ only in case for one name. "
                    "Rename the layer to a third name first, run, and then rename it again"
                )
            if (other := successors.setdefault(former, name)) != name:
                raise ValueError(f"{where}: {other} is renamed from {former} too")
        return self

    @model_validator(mode="after")
    def _each_table_has_one_layer(self) -> Self:
        tables: dict[tuple[str | None, str], str] = {}
        for name, layer in self.layers.items():
            if isinstance(layer, FeatureLayer) and "postgis" in layer.exports:
                table = layer.export_table or name
                if (other := tables.setdefault((layer.export_schema, table), name)) != name:
                    raise ValueError(f'layers.{name}: {other} is exported to table "{table}" too')
        return self

    @model_validator(mode="after")
    def _layers_fit_together(self) -> Self:
        """Refuse names that differ only in case, unusable references, missing URLs and cycles."""
        lowered: dict[str, str] = {}
        for name, layer in self.layers.items():
            where = f"layers.{name}.{layer.kind}"
            if lowered.setdefault(name.lower(), name) != name:
                raise ValueError(
                    f"layers.{name}: differs from {lowered[name.lower()]} only in case"
                )
            for parent in layer.parents:
                if parent not in self.layers:
                    raise ValueError(
                        f'{where}: there is no layer "{parent}"{self._new_name_of(parent)}'
                    )
                if not self.layers[parent].has_features:
                    raise ValueError(f'{where}: "{parent}" is a tile set, which cannot be an input')
                if not (self.layers[parent].has_geometry or layer.takes_tables):
                    raise ValueError(f"{where}: {table_as_input(parent)}")
            for rule_name, rule in layer.named_rules.items():
                where = f"layers.{name}.rules.{rule_name}"
                for other in rule.reference_layers:
                    if other not in self.layers or not self.layers[other].has_features:
                        raise ValueError(f'{where}: there is no layer of features "{other}"')
                    if not self.layers[other].has_geometry:
                        raise ValueError(f'{where}: "{other}" is a table, and has no geometry')
            for key in filter(None, (export.url_key for export in layer.export_kinds)):
                if not getattr(self, key):
                    raise ValueError(f"layers.{name}.exports: {key} needs a top-level `{key}:` URL")

        before = {
            n: (*each.parents, *each.deps, *each.reference_layers)
            for n, each in self.layers.items()
        }
        try:
            TopologicalSorter(before).prepare()
        except CycleError as cycle:
            raise ValueError(f"layers: {' feeds '.join(cycle.args[1])}, which is a cycle") from None
        return self

    def _new_name_of(self, former: str) -> str:
        """Return words for a message that give a layer's new name, or "" if it has none."""
        names = [name for name, each in self.renames.items() if each == former]
        return f", which is now called {names[0]}" if names else ""
