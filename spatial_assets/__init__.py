"""Dagster assets for vector geodata that block a wrong CRS and name the right one."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from checks.core.report import Report
    from resources.errors import ConfigError, DeliveryError, FrozenLayerError, SpatialAssetsError
    from spatial_assets.check import check_delivery
    from spatial_assets.config import ProjectConfig
    from spatial_assets.layers import read_layer
    from spatial_assets.orchestration.definitions import build_definitions

# Loaded on first use, so that checking one file never imports Dagster.
_HOMES = {
    "ConfigError": "resources.errors",
    "DeliveryError": "resources.errors",
    "FrozenLayerError": "resources.errors",
    "ProjectConfig": "spatial_assets.config",
    "Report": "checks.core.report",
    "SpatialAssetsError": "resources.errors",
    "build_definitions": "spatial_assets.orchestration.definitions",
    "check_delivery": "spatial_assets.check",
    "read_layer": "spatial_assets.layers",
}
__all__ = [
    "ConfigError",
    "DeliveryError",
    "FrozenLayerError",
    "ProjectConfig",
    "Report",
    "SpatialAssetsError",
    "build_definitions",
    "check_delivery",
    "read_layer",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
