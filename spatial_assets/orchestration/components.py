"""A project as a Dagster Component, for `dg`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import dagster as dg
from dagster.components.utils.translation import TranslationFn, TranslationFnResolver

from spatial_assets.layers.functions.user_code import package_around
from spatial_assets.orchestration.definitions import definitions_of
from spatial_assets.pipeline.project import Project

CONFIG = "layers.yaml"
_EXAMPLE = """\
# Each layer is a Dagster asset. Paths are relative to this file.
layers:
  parcels:
    source: incoming/parcels.gpkg  # or a service's address
"""


def _starting_config(folder: Path) -> str:
    """Return the text of the example layers.yaml that `dg scaffold` writes in this folder."""
    package = package_around(folder)
    if package is None or not (package / "definitions.py").exists():
        return _EXAMPLE
    why = "so that `spatial-assets run` and `status` see your assets and keys"
    return f"definitions: {package.name}.definitions  # {why}\n{_EXAMPLE}"


class _Scaffolder(dg.Scaffolder[Any]):
    def scaffold(self, request: dg.ScaffoldRequest[Any]) -> None:
        dg.scaffold_component(request, {"config": CONFIG})
        if not (config := request.target_path / CONFIG).exists():
            config.write_text(_starting_config(request.target_path))
        if not (ignored := request.target_path / ".gitignore").exists():
            ignored.write_text(".spatial-assets/\npublished/\n")


@dg.scaffold_with(_Scaffolder)
@dataclass
class SpatialAssetsComponent(dg.Component, dg.Resolvable):
    """The layers of a layers.yaml, with their checks, sensors, schedule and jobs."""

    config: Annotated[
        str, dg.Resolver.default(description="The path of layers.yaml, from this file's folder.")
    ] = CONFIG
    translation: Annotated[
        TranslationFn[str] | None,
        TranslationFnResolver(template_vars_for_translation_fn=lambda name: {"layer": name}),
    ] = None

    def get_asset_spec(self, spec: dg.AssetSpec, layer: str) -> dg.AssetSpec:
        """Override this to adjust a layer's spec in Python."""
        return self.translation(spec, layer) if self.translation else spec

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        """Return the definitions of the project that `config` names."""
        folder = context.path if context.path.is_dir() else context.path.parent
        return definitions_of(Project.open(folder / self.config), self.get_asset_spec)
