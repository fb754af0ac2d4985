"""Previews: samples of unpublished deliveries, for other first deliveries to be compared with.

A preview is made from the start of a delivery. It is archived until its own layer's next step,
since otherwise a first run of many layers would read each delivery many times.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import shapely

from spatial_assets.checks.core.criteria import Repair
from spatial_assets.checks.core.neighbour import Neighbour
from spatial_assets.checks.crs_domain import CrsDomain
from spatial_assets.gate.request import GateRequest
from spatial_assets.gate.validation import validate
from spatial_assets.geo.geometry.extent import Extent
from spatial_assets.layers.base import LayerInputs
from spatial_assets.pipeline.step import LayerView
from spatial_assets.pipeline.versions import criteria
from spatial_assets.resources.formats.core.features import Features
from spatial_assets.resources.ledger.tables import Arrival, DecisionKind
from spatial_assets.resources.storage.digests import digest

MOST_BYTES = 8 * 2**20
_FILE = "preview.npz"


def preview(view: LayerView, arrival: Arrival) -> Neighbour | None:
    """Return where another source's unpublished delivery lies, from a preview that is made once.

    Return None if the delivery has no place on Earth, or shows by itself that its CRS is wrong.
    """
    project, name = view.project, arrival.layer
    with project.ledger.read() as records:
        repairs = records.decisions(name, DecisionKind.REPAIR, arrival.source_hash)
    key = digest([arrival.source_hash, project.settings(name), [each.id for each in repairs]])
    folder = f"previews/{name}-{key[:12]}"

    with project.ledger.lock(f"{name}.preview"):
        with suppress(FileNotFoundError):
            return _loaded(name, (project.store.archive / folder / _FILE).read_bytes())
        # An empty preview is kept first, so that a delivery that crashes the process is read once.
        _keep(view, name, folder, None)
        found = _read(view, arrival, [each.as_repair() for each in repairs])
        _keep(view, name, folder, found)
        return found


def _read(view: LayerView, arrival: Arrival, repairs: list[Repair]) -> Neighbour | None:
    """Put the start of a delivery through the CRS check alone, and return it as a neighbour."""
    project, name = view.project, arrival.layer
    layer, path = project.source_layers[name], view.archive.delivery(name, arrival.source_hash)
    if path is None:
        return None
    opener = layer.features(LayerInputs(files=[path], root=project.root, scratch=view.scratch))

    @contextmanager
    def open_start() -> Iterator[Features]:
        with opener() as features:
            yield replace(features, batches=_start(features.batches), stated_count=None)

    checked_by = criteria.for_preview(view, name, repairs)
    request = GateRequest(open_start, [CrsDomain()], checked_by, view.new_folder(), write=False)
    validation = validate(request)

    report, scan = validation.report, validation.scan
    if scan is None or report.extent is None or report.sustained:
        return None
    footprint = scan.survey.footprint
    return Neighbour(
        name, report.extent, footprint.vertices, footprint.sketch, report.crs, is_published=False
    )


def _start(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Yield the first batches, and stop once they exceed `MOST_BYTES`."""
    size = 0
    for batch in batches:
        yield batch
        if (size := size + batch.nbytes) > MOST_BYTES:
            return


def _keep(view: LayerView, name: str, folder: str, found: Neighbour | None) -> None:
    """Archive a preview. For None, archive an empty one, which says that there is no neighbour."""
    arrays: dict[str, Any] = {}
    if found:
        sketch = np.frombuffer(shapely.to_wkb(shapely.geometrycollections(found.sketch)), np.uint8)
        arrays = {
            "extent": found.extent,
            "vertices": found.vertices,
            "sketch": sketch,
            "crs": found.crs,
        }
    scratch = view.new_folder()
    np.savez(scratch / _FILE, **arrays)
    view.archive.add(name, scratch, folder)


def _loaded(name: str, content: bytes) -> Neighbour | None:
    with np.load(io.BytesIO(content)) as kept:
        if "extent" not in kept:
            return None
        sketch = shapely.get_parts(shapely.from_wkb(kept["sketch"].tobytes()))
        extent, crs = Extent(*kept["extent"].tolist()), str(kept["crs"])
        return Neighbour(name, extent, kept["vertices"], sketch, crs, is_published=False)
