"""Give a layer to a user's asset that takes it as an argument."""

from typing import TYPE_CHECKING

import dagster as dg

from spatial_assets.api.reading import read_published
from spatial_assets.pipeline.project import Project
from spatial_assets.sensors.graph import LAYER_TAG

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


def io_manager_key(project: Project) -> str:
    """Return the resource key of the project's `LayerLoader`."""
    return project.named("spatial_layers")


class LayerLoader(dg.IOManager):
    """The I/O manager that loads a published layer as a GeoDataFrame.

    It is not a ConfigurableIOManager, or the UI would show the project's URLs, passwords and all.
    """

    def __init__(self, project: Project) -> None:
        self._project = project

    def handle_output(self, context: dg.OutputContext, obj: object) -> None:
        """Do nothing, because the layer's step has already published the version."""

    def load_input(self, context: dg.InputContext) -> "GeoDataFrame":
        """Return the published version of the upstream layer."""
        assert context.upstream_output
        name = context.upstream_output.definition_metadata[LAYER_TAG]
        return read_published(self._project.current(), name)
