"""A Dagster code location for the `layers.yaml` that `$SPATIAL_ASSETS_CONFIG` names."""

from spatial_assets.orchestration.definitions import whole_definitions
from spatial_assets.pipeline.project import Project

defs = whole_definitions(Project.open())
