"""A recall's incident: freeze, sweep what lies below, and close when the last layer is mended."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from checks.crs.domain import outside_degrees
from checks.verdicts import counted
from resources.errors import ServiceError
from resources.ledger.records import GATE, Records
from resources.ledger.tables import Decision, DecisionKind, IncidentKind, Version, now
from resources.store import storage_failures
from spatial_assets.project import Project


def recall(
    project: Project,
    name: str,
    versions: Sequence[Version],
    who: str,
    why: str,
    *,
    superseded: bool = False,
) -> list[str]:
    """Recall these versions, and any other made of the same reading. Returns all their ids.

    `superseded` is for a version that a repair of its own delivery has replaced.
    """
    readings = {version.reading for version in versions}
    with project.ledger.write() as records:
        already = records.recalled()
        bad = [
            v.version
            for v in records.versions(name)
            if v.reading in readings and v.key not in already
        ]
        if not bad:
            return []
        summary = f"Recalled {name} {', '.join(bad)}" + (f": {why}." if why else ".")
        incident = records.report_incident(name, IncidentKind.RECALL, "recalled", summary, who)
        # The time ties together the versions of one recall, for undoing it.
        detail = {"incident": incident.id, "at": now().isoformat(), "superseded": superseded}
        for version in bad:
            records.add(
                Decision(
                    layer=name,
                    ruling=DecisionKind.RECALL,
                    subject=version,
                    detail=detail,
                    who=who,
                    why=why,
                )
            )
    _sweep(project, name)
    settle(project)
    return bad


def reinstate(records: Records, name: str, version: str, who: str, why: str) -> None:
    records.add(
        Decision(layer=name, ruling=DecisionKind.REINSTATE, subject=version, who=who, why=why)
    )


def note_decision(records: Records, name: str, what: str, who: str, why: str) -> None:
    for kind in (IncidentKind.REJECTION, IncidentKind.RECALL):
        if incident := records.open_incident(name, kind):
            records.note(incident, what[0].upper() + what[1:] + (f": {why}." if why else "."), who)


def _sweep(project: Project, name: str) -> None:
    standing = project.standing()
    below = [
        layer
        for layer in project.lineage.order
        if layer in project.lineage.below([name]) & standing.frozen.keys()
    ]
    findings = {}
    for layer in below:
        with project.ledger.read() as records:
            clean = next(
                (v for v in records.versions(layer) if not standing.books.is_tainted(v)), None
            )
        served = standing.books.served.get(layer)
        findings[layer] = _finding(project, served, clean) if served else "never built"
    with project.ledger.write() as records:
        if below and (incident := records.open_incident(name, IncidentKind.RECALL)):
            listed = ", ".join(f"{layer} ({standing.frozen[layer]})" for layer in below)
            records.note(incident, f"Froze {listed}.", GATE, sweep=findings)


def _finding(project: Project, version: Version, clean: Version | None) -> str:
    from resources.formats.geoparquet import read_bounds

    rows = counted(version.features, "row")
    if clean and version.features < clean.features:
        rows += f", fallen from {clean.features:,}"
    if not version.artifact.endswith(".parquet"):
        return rows
    outside = 0
    try:
        with storage_failures(version.artifact), tempfile.TemporaryDirectory() as scratch:
            for bounds in read_bounds(project.store.fetch(version.artifact, Path(scratch))):
                located = bounds[:, ~np.isnan(bounds[0])]
                outside += int((outside_degrees(located[:2]) | outside_degrees(located[2:])).sum())
    except ServiceError:
        return f"{rows}; its file could not be read"  # the freeze matters more than the sweep
    return f"{rows}; {outside or 'none'} out of domain"


def settle(project: Project, mended: str | None = None, what: str = "") -> None:
    """Close each recall with nothing frozen left below it. `mended` has just been unfrozen."""
    with project.ledger.read() as records:
        if not any(incident.kind == IncidentKind.RECALL for incident in records.open_incidents()):
            return
    with project.ledger.write() as records:
        standing = project.standing(books=records.books(project.lineage.layers))
        for incident in standing.books.incidents:
            if incident.kind != IncidentKind.RECALL:
                continue
            reach = {incident.layer} | project.lineage.below([incident.layer])
            if mended in reach:
                records.note(incident, what)
            if reach.isdisjoint(standing.frozen):
                records.close(incident.layer, IncidentKind.RECALL, "nothing is frozen any more")
