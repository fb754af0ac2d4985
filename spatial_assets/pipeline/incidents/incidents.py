"""A recall's incident: tell readers, assess the frozen layers, and close it once all are mended."""

import tempfile
from pathlib import Path

import numpy as np

from spatial_assets.geo.proj.domain import outside_degrees
from spatial_assets.pipeline.exporting.announcing import announce
from spatial_assets.pipeline.project import Project
from spatial_assets.planner.states import frozen_assets, is_mended
from spatial_assets.resources.errors import SpatialAssetsError
from spatial_assets.resources.formats.geoparquet.geoparquet import read_bounds
from spatial_assets.resources.ledger import notices
from spatial_assets.resources.ledger.records import GATE, Records
from spatial_assets.resources.ledger.tables import IncidentKind, Topic, Version
from spatial_assets.resources.publishing.receipts import require_ours
from spatial_assets.resources.storage.store import storage_failures
from spatial_assets.wording import counted


def tell_readers(project: Project, name: str) -> str:
    """Show a recall, or its undoing, in the catalog and the tables' comments at once.

    Return "" on success, and otherwise a sentence to append to a message. The layer's next step
    makes the same update, and fails until that has succeeded.
    """
    try:
        require_ours(project.store, project.ledger, project.exports[name], ())
        announce(project, name, below=True)
    except SpatialAssetsError as error:
        return f" The catalog or a table's comment does not say so yet. {error}"
    return ""


def sweep_frozen_layers(project: Project, name: str) -> list[str]:
    """Sweep the layers that a recall has frozen below this layer, and return their names.

    What the sweep finds is noted in the recall's incident.
    """
    lineage = project.lineage
    with project.ledger.read() as records:
        ledger = records.snapshot(lineage.layers)
        frozen, below = frozen_assets(lineage, ledger), lineage.below([name])
        last_good = {
            n: records.last_untainted(n, ledger)
            for n in lineage.order
            if n in below and n in frozen
        }

    findings = {n: _finding(project, ledger.served.get(n), good) for n, good in last_good.items()}
    with project.ledger.write() as records:
        if findings and (incident := records.find_open_incident(name, IncidentKind.RECALL)):
            listed = ", ".join(f"{layer} ({frozen[layer]})" for layer in findings)
            records.note(incident, f"Froze {listed}.", GATE, sweep=findings)
            # Noted now, since the freeze may be over before anyone next looks for one.
            notices.begin(records, Topic.FROZEN, dict.fromkeys(findings, incident.summary))
    return [*findings]


def _finding(project: Project, version: Version | None, good: Version | None) -> str:
    """Describe a frozen version: its rows, any fall since `good`, and impossible coordinates."""
    if version is None:
        return "never built"
    rows = counted(version.features, "row")
    if good and version.features < good.features:
        rows += f", fallen from {good.features:,}"
    layer = project.layer(version.layer)
    if not (layer.has_features and layer.has_geometry):
        return rows

    outside = 0
    try:
        with storage_failures(version.artifact), tempfile.TemporaryDirectory() as scratch:
            for bounds in read_bounds(project.store.fetch(version.artifact, Path(scratch))):
                located = bounds[:, ~np.isnan(bounds[0])]
                outside += int((outside_degrees(located[:2]) | outside_degrees(located[2:])).sum())
    except SpatialAssetsError:
        return f"{rows}; its file could not be read"  # the freeze matters more than this
    if outside:
        return f"{rows}; {outside:,} beyond the range of longitude and latitude"
    return rows


def close_mended(project: Project, records: Records, was_frozen: str | None = None) -> None:
    """Close each recall incident that has no frozen layer left at or below its layer.

    `was_frozen` names a layer that was frozen when its step began. If that step has freed it, the
    incident gets a note.
    """
    ledger = records.snapshot(project.lineage.layers)
    frozen = frozen_assets(project.lineage, ledger)
    for incident in (each for each in ledger.incidents if each.kind == IncidentKind.RECALL):
        reach = {incident.layer} | project.lineage.below([incident.layer])
        if was_frozen in reach and was_frozen not in frozen:
            version = ledger.served[was_frozen].version
            records.note(incident, f"Unfroze {was_frozen}: version {version} passed every check.")
        if is_mended(project.lineage, frozen, incident.layer):
            records.close_incident(
                incident.layer, IncidentKind.RECALL, "nothing is frozen any more"
            )
