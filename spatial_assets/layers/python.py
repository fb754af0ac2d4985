"""`python`: a layer that a user's function makes, from GeoDataFrames to a GeoDataFrame."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar

import pyarrow as pa
from pydantic import Field

from spatial_assets.checks.core.criteria import Criteria
from spatial_assets.gate.request import Opener
from spatial_assets.geo.proj.interpretation import Interpretation, is_placeholder
from spatial_assets.layers.base import FeatureLayer, LayerInputs
from spatial_assets.layers.functions import layer_worker
from spatial_assets.layers.functions.calls import call
from spatial_assets.layers.functions.round_trip import without_round_trip
from spatial_assets.layers.functions.user_code import Code, source_files
from spatial_assets.layers.settings.fields import FUNCTION, LongEdges, Names
from spatial_assets.resources.formats.core.features import GEOMETRY, Features, with_null_geometry
from spatial_assets.wording import listed


class PythonLayer(FeatureLayer):
    """A layer that is the result of calling the user's function on its `inputs`."""

    python: str = Field(pattern=FUNCTION)
    inputs: Names
    long_edges: LongEdges = None

    kind = "python"
    reprojects = takes_tables = True
    is_reproducible = False  # a function may read a file, a database or the clock
    shaping_keys: ClassVar[set[str]] = {"python", "inputs", "long_edges"}

    @property
    def parents(self) -> tuple[str, ...]:
        """The layers in `inputs`, in the order of the function's arguments."""
        return self.inputs

    @property
    def runs_user_code(self) -> bool:
        """True, since the user's function makes the features."""
        return True

    def criteria(self) -> Criteria:
        """Return the criteria, with `long_edges`, and with the geometry kept in its own CRS."""
        # No snapshot holds what a function returned, so the version must keep that geometry.
        return replace(super().criteria(), long_edges=self.long_edges, keep_delivered=True)

    def code(self, root: Path) -> Code:
        """Return the contents of the function's file, and of the user's files that it imports."""
        return source_files(root, self.python)

    @property
    def summary(self) -> str:
        """A sentence that names the function and its inputs."""
        return f"What {self.python} makes of {listed(self.inputs)}."

    def features(self, layer_inputs: LayerInputs) -> Opener:
        """Run the function in a process of its own, and return a function that opens its result."""
        folder = Path(tempfile.mkdtemp(dir=layer_inputs.scratch))
        result = call(
            layer_worker.__name__,
            layer_inputs.root,
            self.python,
            folder,
            self.timeout,
            layer_inputs.files,
            layer_inputs.grids,
        )
        return partial(_result, result, layer_inputs)


@contextmanager
def _result(path: Path, layer_inputs: LayerInputs) -> Iterator[Features]:
    """Open the function's result, restoring the shapes that it only projected back."""
    with pa.memory_map(str(path)) as file:
        table = pa.ipc.open_stream(file).read_all()
        if GEOMETRY not in table.column_names:
            rows = map(with_null_geometry, table.to_batches())
            yield Features(table.schema, rows, None, stated_count=len(table), has_geometry=False)
            return

        crs = table.schema.metadata[layer_worker.CRS].decode() or None
        if crs and len(table) and not (is_placeholder(crs) or Interpretation(crs).is_wgs84):
            wkb = table[GEOMETRY].combine_chunks()
            for given, delivered in zip(layer_inputs.files, layer_inputs.as_delivered, strict=True):
                wkb = without_round_trip(wkb, crs, given, delivered)
            table = table.set_column(table.num_columns - 1, GEOMETRY, wkb)
        attributes = pa.schema(list(table.schema)[:-1])
        yield Features(attributes, iter(table.to_batches()), crs, stated_count=len(table))
