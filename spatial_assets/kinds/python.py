"""`python`: a user's function from GeoDataFrames to a GeoDataFrame."""

import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar

import pyarrow as pa
from pydantic import Field

from checks.core.criteria import Criteria
from checks.core.wording import listed
from checks.crs.grids import Grids
from checks.crs.interpretation import Interpretation, is_placeholder
from resources.errors import ServiceError
from resources.formats.features import GEOMETRY, Features
from resources.workers import worker
from spatial_assets.fields import FUNCTION, LongEdges, Names
from spatial_assets.gate.validation import Opener
from spatial_assets.kinds.base import FeatureLayer, Materials
from spatial_assets.kinds.python_worker import CRS, DELIVERY, ERROR, RESULT
from spatial_assets.kinds.round_trip import without_round_trip
from spatial_assets.user_code import source_files


class PythonLayer(FeatureLayer):
    python: str = Field(pattern=FUNCTION)
    inputs: Names
    long_edges: LongEdges = None

    kind = "python"
    reprojects = True
    shaping_keys: ClassVar[set[str]] = {"python", "inputs", "long_edges"}

    @property
    def parents(self) -> tuple[str, ...]:
        return self.inputs

    def criteria(self) -> Criteria:
        # No snapshot holds what a function returned.
        return replace(super().criteria(), long_edges=self.long_edges, keep_delivered=True)

    def code(self, root: Path) -> list[bytes]:
        return source_files(root, self.python.partition(":")[0])

    @property
    def summary(self) -> str:
        return f"What {self.python} makes of {listed(self.inputs)}."

    def features(self, materials: Materials) -> Opener:
        folder = Path(tempfile.mkdtemp(dir=materials.scratch))
        result = call(materials.root, self.python, folder, materials.files, grids=materials.grids)
        return partial(_result, result, materials)


def call(
    root: Path,
    reference: str,
    folder: Path,
    inputs: Sequence[Path] = (),
    *,
    delivers: bool = False,
    grids: Grids | None = None,
) -> Path:
    """The function gets a process of its own, so that however it ends, ours goes on."""
    role = DELIVERY if delivers else "build"
    command, environment = worker(
        "spatial_assets.kinds.python_worker", role, reference, root, folder, *inputs
    )
    if grids:  # or projecting its inputs back would miss their delivered places by metres
        environment |= {"PROJ_USER_WRITABLE_DIRECTORY": grids.folder, "PROJ_NETWORK": "OFF"}
    status = subprocess.run(command, env=environment).returncode
    if (folder / ERROR).exists():
        raise ServiceError(f"python: {reference} {(folder / ERROR).read_text('utf-8')}")
    if status < 0:
        cause = f"signal {-status} ({signal.strsignal(-status)})"
        raise ServiceError(f"python: {reference} was ended by {cause}. Is memory short?")
    if not (folder / RESULT).exists():
        raise ServiceError(
            f"python: {reference} ended its process with status {status}, and gave no result."
        )
    return folder / RESULT


@contextmanager
def _result(path: Path, materials: Materials) -> Iterator[Features]:
    with pa.memory_map(str(path)) as file:
        table = pa.ipc.open_stream(file).read_all()
        crs = table.schema.metadata[CRS].decode() or None
        if crs and len(table) and not (is_placeholder(crs) or Interpretation(crs).is_wgs84):
            wkb = table[GEOMETRY].combine_chunks()
            for given, delivered in zip(materials.files, materials.as_delivered, strict=True):
                wkb = without_round_trip(wkb, crs, given, delivered)
            table = table.set_column(table.num_columns - 1, GEOMETRY, wkb)
        attributes = pa.schema(list(table.schema)[:-1])
        yield Features(attributes, iter(table.to_batches()), crs, declared=len(table))
