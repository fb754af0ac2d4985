"""How each layer appears in Dagster."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import dagster as dg

from resources.digests import digest
from resources.errors import ConfigError
from spatial_assets.orchestration.metadata import as_markdown
from spatial_assets.project import Project

Translate = Callable[[dg.AssetSpec, str], dg.AssetSpec]
"""From a layer's spec and its name, to the spec that it is to have."""


def named(project: Project, name: str) -> str:
    """For a sensor, a job or a step, of which two projects in one code location each have one."""
    return "_".join([*project.config.key_prefix, name])


@dataclass(frozen=True)
class Specs:
    """Each layer's, once the hook has had its say. A key that it changes is changed everywhere."""

    by_layer: Mapping[str, dg.AssetSpec]

    @classmethod
    def of(
        cls, project: Project, names: Iterable[str], translate: Translate | None = None
    ) -> "Specs":
        specs = {name: _spec(project, name) for name in names}
        if translate is None:
            return cls(specs)
        translated = {name: translate(spec, name) for name, spec in specs.items()}
        keys = {specs[name].key: spec.key for name, spec in translated.items()}
        return cls(
            {
                name: spec.replace_attributes(
                    deps=[
                        dg.AssetDep(keys[d.asset_key]) if d.asset_key in keys else d
                        for d in spec.deps
                    ]
                )
                for name, spec in translated.items()
            }
        )


def _key(project: Project, name: str) -> dg.AssetKey:
    if name in project.config.layers:
        return dg.AssetKey([*project.config.key_prefix, name])
    return dg.AssetKey.from_user_string(name)


def _spec(project: Project, name: str) -> dg.AssetSpec:
    layer = project.layer(name)
    group = "spatial_sources" if name in project.config.sources else "spatial_products"
    by_publisher = layer.source_group and re.sub(r"\W", "_", layer.source_group, flags=re.ASCII)
    try:
        return dg.AssetSpec(
            _key(project, name),
            deps=[*dict.fromkeys(_key(project, each) for each in (*layer.parents, *layer.deps))],
            description=layer.description or as_markdown(layer.summary),
            group_name=layer.group or by_publisher or group,
            owners=layer.owners,
            tags=layer.tags,
            kinds={"parquet" if layer.has_features else "pmtiles"},
            code_version=digest(layer.shaping(project.settings(name)))[:12],
            skippable=True,
        )
    except dg.DagsterError as error:
        raise ConfigError(f"layers.{name}: {error}") from None
