"""Dagster assets for vector geodata that block a wrong CRS and name the right one.

This file exports the public API. To follow a delivery through the code, start with
`pipeline/refresh.py`. `docs/architecture.md` says what each folder holds.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spatial_assets.api.checking import check_delivery
    from spatial_assets.api.reading import read_layer
    from spatial_assets.checks.core.report import Report
    from spatial_assets.config.model import ProjectConfig
    from spatial_assets.orchestration.components import SpatialAssetsComponent
    from spatial_assets.orchestration.definitions import build_definitions
    from spatial_assets.resources.errors import (
        ConfigError,
        DeliveryError,
        FrozenLayerError,
        SpatialAssetsError,
    )

# Each name is loaded on first use, so that checking one file never imports Dagster.
_HOMES = {
    "ConfigError": "spatial_assets.resources.errors",
    "DeliveryError": "spatial_assets.resources.errors",
    "FrozenLayerError": "spatial_assets.resources.errors",
    "ProjectConfig": "spatial_assets.config.model",
    "Report": "spatial_assets.checks.core.report",
    "SpatialAssetsComponent": "spatial_assets.orchestration.components",
    "SpatialAssetsError": "spatial_assets.resources.errors",
    "build_definitions": "spatial_assets.orchestration.definitions",
    "check_delivery": "spatial_assets.api.checking",
    "read_layer": "spatial_assets.api.reading",
}
__all__ = [
    "ConfigError",
    "DeliveryError",
    "FrozenLayerError",
    "ProjectConfig",
    "Report",
    "SpatialAssetsComponent",
    "SpatialAssetsError",
    "build_definitions",
    "check_delivery",
    "read_layer",
]


if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    """List the names that are loaded on first use too, since `dg` finds the component that way."""
    return sorted({*globals(), *__all__})
