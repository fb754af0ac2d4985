"""How each layer appears in Dagster."""

import re
from collections.abc import Callable, Iterable

import dagster as dg

from spatial_assets.orchestration.metadata import as_markdown
from spatial_assets.pipeline.project import Project
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.storage.digests import digest

Translate = Callable[[dg.AssetSpec, str], dg.AssetSpec]
"""A function that takes a layer's spec and name, and returns the spec that the layer is to have."""


def specs_of(
    project: Project, names: Iterable[str], translate: Translate | None = None
) -> dict[str, dg.AssetSpec]:
    """Return the asset spec of each of these layers, by name.

    A key that `translate` changes is changed in the other layers' `deps` too.
    """
    specs = {name: _spec(project, name) for name in names}
    if translate is None:
        return specs
    translated = {name: translate(spec, name) for name, spec in specs.items()}
    keys = {specs[name].key: spec.key for name, spec in translated.items()}

    def relinked(spec: dg.AssetSpec) -> dg.AssetSpec:
        deps = [dg.AssetDep(keys[d.asset_key]) if d.asset_key in keys else d for d in spec.deps]
        return spec.replace_attributes(deps=deps)

    return {name: relinked(spec) for name, spec in translated.items()}


def _key(project: Project, name: str) -> dg.AssetKey:
    if name in project.config.layers:
        return dg.AssetKey([*project.config.key_prefix, name])
    return dg.AssetKey.from_user_string(name)


def _group(project: Project, name: str) -> str:
    layer = project.layer(name)
    if layer.group:
        return layer.group
    if layer.source_group:
        return re.sub(r"\W", "_", layer.source_group, flags=re.ASCII)
    return "spatial_sources" if name in project.source_layers else "spatial_products"


def _spec(project: Project, name: str) -> dg.AssetSpec:
    layer = project.layer(name)
    try:
        return dg.AssetSpec(
            _key(project, name),
            deps=[*dict.fromkeys(_key(project, each) for each in (*layer.parents, *layer.deps))],
            description=layer.description or as_markdown(layer.summary),
            group_name=_group(project, name),
            owners=layer.owners,
            tags=layer.tags,
            kinds={"parquet" if layer.has_features else "pmtiles"},
            code_version=digest(layer.shaping(project.settings(name)))[:12],
            skippable=True,
        )
    except dg.DagsterError as error:
        raise ConfigError(f"layers.{name}: {error}") from None
