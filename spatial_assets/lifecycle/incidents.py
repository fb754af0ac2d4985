"""A recall's incident: freeze, assess what lies below, and close when the last layer is mended."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from checks.core.wording import counted
from checks.crs.domain import outside_degrees
from resources.errors import SpatialAssetsError
from resources.formats.geoparquet import read_bounds
from resources.ledger.records import GATE, Records
from resources.ledger.tables import Decision, DecisionKind, IncidentKind, Version, now
from resources.store import storage_failures
from sensors.observations import Observations
from sensors.plan import Plan
from sensors.states import frozen_assets
from spatial_assets.lifecycle.versions import same_reading
from spatial_assets.project import Project


def recall(
    records: Records,
    versions: Sequence[Version],
    who: str,
    why: str,
    *,
    superseded: bool = False,
    part_of: Decision | None = None,
) -> list[str]:
    """Recall these versions of a layer, and any other that is the same. Returns all their ids.

    `superseded` is for a version that another reading of its own delivery has replaced.
    """
    name, checksums = versions[0].layer, {version.checksum for version in versions} - {None}
    ids, already = {version.version for version in versions}, records.snapshot([name]).recalled
    bad = [
        each.version
        for each in records.versions(name)
        if each.key not in already
        and (
            each.version in ids
            or each.checksum in checksums
            or any(same_reading(each, v) for v in versions)
        )
    ]
    if not bad:
        return []
    summary = f"Recalled {name} {', '.join(bad)}" + (f": {why}." if why else ".")
    incident = records.open_incident(name, IncidentKind.RECALL)
    if part_of and incident:
        records.note(incident, summary, who)
    else:
        incident = records.report_incident(name, IncidentKind.RECALL, "recalled", summary, who)
    # An equal detail ties together the versions of one recall, for undoing it.
    detail = {"incident": incident.id, "at": now().isoformat(), "superseded": superseded}
    for version in bad:
        decide(
            records,
            name,
            DecisionKind.RECALL,
            version,
            who,
            why,
            part_of.detail if part_of else detail,
        )
    return bad


def decide(
    records: Records,
    layer: str,
    kind: DecisionKind,
    subject: str,
    who: str,
    why: str,
    detail: dict[str, object] | None = None,
) -> None:
    records.add(
        Decision(layer=layer, kind=kind, subject=subject, who=who, why=why, detail=detail or {})
    )


def withdraw_supersession(records: Records, version: Version) -> None:
    for each in records.standing_recalls():
        if (each.layer, each.subject) == (version.layer, version.version):
            why = "its delivery is read so again"
            decide(records, each.layer, DecisionKind.REINSTATE, each.subject, GATE, why)


def note_decision(records: Records, name: str, what: str, who: str, why: str) -> None:
    for kind in (IncidentKind.REJECTION, IncidentKind.RECALL):
        if incident := records.open_incident(name, kind):
            records.note(incident, what[0].upper() + what[1:] + (f": {why}." if why else "."), who)


def assess(project: Project, name: str) -> list[str]:
    """Note in a recall's incident what it has done to the layers that it froze, and list them."""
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
        if findings and (incident := records.open_incident(name, IncidentKind.RECALL)):
            listed = ", ".join(f"{layer} ({frozen[layer]})" for layer in findings)
            records.note(incident, f"Froze {listed}.", GATE, sweep=findings)
    return [*findings]


def _finding(project: Project, version: Version | None, good: Version | None) -> str:
    if version is None:
        return "never built"
    rows = counted(version.features, "row")
    if good and version.features < good.features:
        rows += f", fallen from {good.features:,}"
    if not project.layer(version.layer).has_features:
        return rows
    outside = 0
    try:
        with storage_failures(version.artifact), tempfile.TemporaryDirectory() as scratch:
            for bounds in read_bounds(project.store.fetch(version.artifact, Path(scratch))):
                located = bounds[:, ~np.isnan(bounds[0])]
                outside += int((outside_degrees(located[:2]) | outside_degrees(located[2:])).sum())
    except SpatialAssetsError:
        return f"{rows}; its file could not be read"  # the freeze matters more than this
    return f"{rows}; {outside or 'none'} out of domain"


def close_mended(project: Project, records: Records, was_frozen: str | None = None) -> None:
    """Close each recall that has nothing frozen left below it."""
    ledger = records.snapshot(project.lineage.layers)
    plan = Plan({}, ledger, project.lineage, Observations())
    for incident in (each for each in ledger.incidents if each.kind == IncidentKind.RECALL):
        reach = {incident.layer} | project.lineage.below([incident.layer])
        if was_frozen in reach and was_frozen not in plan.frozen:
            version = ledger.served[was_frozen].version
            records.note(incident, f"Unfroze {was_frozen}: version {version} passed every check.")
        if plan.is_mended(incident.layer):
            records.close(incident.layer, IncidentKind.RECALL, "nothing is frozen any more")
