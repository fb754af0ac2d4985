"""Rehearse an alert: a wrong delivery goes through the gate, in a project that is thrown away."""

import tempfile
from datetime import datetime, timedelta
from pathlib import Path

from spatial_assets.config.model import ProjectConfig
from spatial_assets.demo import town
from spatial_assets.pipeline.project import Project
from spatial_assets.pipeline.refresh import refresh
from spatial_assets.resources.errors import ServiceError
from spatial_assets.resources.ledger.tables import ValidationRecord
from spatial_assets.resources.metrics.drills import enter_drill
from spatial_assets.resources.storage.store import storage_failures

_LAYER, _FILE = "drill", "drill.gpkg"


def start_drill(project: Project, lasting: timedelta) -> tuple[str, datetime]:
    """Enter a drill in the ledger, and return the gate's message and when the alert ends."""
    with storage_failures("The drill's folder"), tempfile.TemporaryDirectory() as folder:
        refusal = _refusal(Path(folder))
    with project.ledger.write() as records:
        return refusal.message, enter_drill(records, refusal, lasting)


def _refusal(folder: Path) -> ValidationRecord:
    """Return the rejection of a made-up delivery whose CRS has changed.

    A good delivery comes first, and then the same points in Web Mercator under the old label.
    """
    settings = {"settle": "0s", "layers": {_LAYER: {"source": _FILE}}}
    rehearsal = Project(ProjectConfig.model_validate(settings), folder)
    for delivery in (town.stations().to_crs(4326), town.mislabelled(town.stations(), really=3857)):
        town.deliver(delivery, folder / _FILE)
        plan = refresh(rehearsal, _LAYER)
    record = plan.ledger.validated[_LAYER]
    if record.expected_srid is None:
        raise ServiceError(f"The drill failed: the gate saw no change of CRS. {record.message}")
    return record
