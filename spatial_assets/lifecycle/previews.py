"""The start of a delivery that is not published yet, for other first deliveries to go by.

Each is kept on this machine's disk, or a first run of many layers would read each many times.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import pyarrow as pa
import shapely

from checks.core.criteria import Repair
from checks.crs.neighbour import Neighbour
from checks.crs_domain import CrsDomain
from checks.geometry.extent import Extent
from resources.digests import digest
from resources.formats.features import Features
from resources.ledger.tables import Arrival, DecisionKind
from spatial_assets.gate.validation import validate
from spatial_assets.kinds.base import Materials
from spatial_assets.lifecycle.places import place_of
from spatial_assets.lifecycle.step import Step
from spatial_assets.project import Project

MOST_BYTES = 8 * 2**20


def preview(step: Step, arrival: Arrival) -> Neighbour | None:
    """None if it has no place, or shows by itself that its CRS is wrong."""
    project, name = step.project, arrival.layer
    with project.ledger.read() as records:
        repairs = records.decisions(name, DecisionKind.REPAIR, arrival.source_hash)
    key = digest([arrival.source_hash, project.settings(name), [each.id for each in repairs]])
    with _locked(project, name) as file:
        if _key_in(file) != key:
            _save(file, key, None)  # so that a delivery which kills the process does so only once
            _save(file, key, _read(step, arrival, [each.as_repair() for each in repairs]))
        with np.load(file) as kept:
            if "extent" not in kept:
                return None
            sketch = shapely.get_parts(shapely.from_wkb(kept["sketch"].tobytes()))
            extent = Extent(*kept["extent"].tolist())
            return Neighbour(
                name, extent, kept["vertices"], sketch, str(kept["crs"]), is_published=False
            )


def forget_preview(project: Project, name: str) -> None:
    if _file(project, name).exists():
        with _locked(project, name) as file:
            file.unlink(missing_ok=True)


def _read(step: Step, arrival: Arrival, repairs: list[Repair]) -> Neighbour | None:
    project, name = step.project, arrival.layer
    layer, path = project.config.sources[name], step.archive.delivery(name, arrival.source_hash)
    if path is None:
        return None
    opener = layer.features(Materials(files=[path], root=project.root, scratch=step.scratch))

    @contextmanager
    def open_start() -> Iterator[Features]:
        with opener() as features:
            yield replace(features, batches=_start(features.batches), declared=None)

    near = place_of(project, name)
    criteria = replace(
        layer.criteria(), repairs=repairs, near=near, is_first=True, quarantine_up_to=0
    )
    validation = validate(open_start, [CrsDomain()], criteria, step.new_folder(), write=False)
    report, scan = validation.report, validation.scan
    if scan is None or report.extent is None or report.sustained:
        return None
    footprint = scan.survey.footprint
    return Neighbour(
        name,
        report.extent,
        footprint.vertices,
        footprint.sketch,
        report.definition or report.read_as,
    )


def _start(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    size = 0
    for batch in batches:
        yield batch
        if (size := size + batch.nbytes) > MOST_BYTES:
            return


def _file(project: Project, name: str) -> Path:
    return project.state / "previews" / f"{name}.npz"


@contextmanager
def _locked(project: Project, name: str) -> Iterator[Path]:
    file = _file(project, name)
    with filelock.FileLock(file.with_suffix(".lock")):
        yield file


def _key_in(file: Path) -> str | None:
    if not file.exists():
        return None
    with np.load(file) as kept:
        return str(kept["key"])


def _save(file: Path, key: str, found: Neighbour | None) -> None:
    arrays: dict[str, Any] = {}
    if found:
        sketch = np.frombuffer(shapely.to_wkb(shapely.geometrycollections(found.sketch)), np.uint8)
        arrays = {
            "extent": found.extent,
            "vertices": found.vertices,
            "sketch": sketch,
            "crs": found.crs,
        }
    staged = file.with_suffix(".new.npz")
    np.savez(staged, key=key, **arrays)
    staged.replace(file)
