"""A Dagster code location for the `layers.yaml` that `$SPATIAL_ASSETS_CONFIG` names."""

from spatial_assets.orchestration.definitions import whole_definitions
from spatial_assets.pipeline.project import Project
from spatial_assets.resources.processes.startup import collect_garbage_seldom

collect_garbage_seldom()  # Dagster starts the processes that load this module for it alone
defs = whole_definitions(Project.open())
