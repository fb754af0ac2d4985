"""The page for a layer's latest delivery, from the ledger."""

from dataclasses import replace
from pathlib import Path

from spatial_assets.checks.core.explanation import CORRECTED, Explanation
from spatial_assets.checks.core.report import Report
from spatial_assets.geo.proj.interpretation import is_custom
from spatial_assets.layers.base import LayerInputs
from spatial_assets.maps.files import Map, stored_maps
from spatial_assets.pipeline.project import Project
from spatial_assets.pipeline.step import LayerView, layer_view
from spatial_assets.pipeline.versions import criteria
from spatial_assets.reports.evidence import plain
from spatial_assets.reports.evidence.pages import EvidencePage, Row, illustrated
from spatial_assets.resources.errors import ConfigError, Defect
from spatial_assets.resources.ledger.records import GATE, Records
from spatial_assets.resources.ledger.tables import (
    Arrival,
    IncidentKind,
    Outcome,
    ValidationRecord,
    Version,
)
from spatial_assets.resources.storage.store import storage_failures

MOST_HISTORY = 10
# A delivery is checked again after each decision, and is listed once.
MOST_VERDICTS = 5 * MOST_HISTORY
_UNFETCHED = Explanation(
    "We cannot get your latest file",
    "It is not where we fetch it from, or it does not arrive. The rest of this page is about the "
    "last file that did arrive.",
    "Please check that it is there, and that we may fetch it.",
)
_UNCHECKED = Explanation(
    "We have not been able to check it yet",
    "It has reached us, but our checks have not come to an end. The cause may lie with us.",
    "Nothing for now. If its columns or its format have changed, please tell us how.",
)


def write_evidence(project: Project, name: str, path: Path) -> str | None:
    """Write the page on the latest delivery or build, or on the audit that has faulted it since.

    Returns the error that has kept the delivery or build from being checked, if any. That error is
    not for the publisher, and is not on the page.
    """
    with storage_failures(project.store.archive), layer_view(project, name) as view:
        _page(view).write(path)
        failure = view.ledger.incident(name, IncidentKind.FAILURE)
        return failure.summary if failure and _awaits_verdict(view) else None


def _awaits_verdict(view: LayerView) -> bool:
    """Whether the latest delivery, or a failed build of newer inputs, has yet to be validated."""
    ledger, name = view.ledger, view.name
    record, arrival = ledger.validated.get(name), ledger.arrived.get(name)
    if arrival:
        return record is None or record.arrival_id != arrival.id
    inputs = {n: ledger.served[n].version for n in view.layer.parents if n in ledger.served}
    has_failed = ledger.incident(name, IncidentKind.FAILURE) is not None
    return has_failed and record is not None and (record.inputs or {}) != inputs


def _unchecked_page(view: LayerView, history: list[Row], *, has_more_history: bool) -> EvidencePage:
    arrival = view.ledger.arrived.get(view.name)
    line = {"File": arrival.file_name if arrival else "", "Outcome": "not checked yet"}
    return EvidencePage(
        title=line["File"] or view.name,
        explanations=[_UNCHECKED],
        is_used=False,
        is_delivery=arrival is not None,
        history=[line, *history],
        has_more_history=has_more_history,
    )


def _page(view: LayerView) -> EvidencePage:
    """Return the page on the layer's latest validation, with the history of earlier deliveries."""
    project, name = view.project, view.name
    with project.ledger.read() as records:
        is_news = ~ValidationRecord.audit | (ValidationRecord.outcome != Outcome.PASSED)
        rows = records.history(ValidationRecord, name, is_news, most=MOST_VERDICTS)
        each_once = {row.subject: row for row in reversed(rows)}.values()
        listed = sorted(each_once, key=lambda row: -row.id)
        history = [_line(view, records, row) for row in listed[:MOST_HISTORY]]
        has_more_history = len(listed) > MOST_HISTORY or len(rows) == MOST_VERDICTS

        if _awaits_verdict(view):
            return _unchecked_page(view, history, has_more_history=has_more_history)
        if not rows:
            raise ConfigError(
                f"{name} has not been checked yet. Run `spatial-assets run {name}` first."
            )
        latest = records.whole(ValidationRecord, rows[0].id)
        version = next(records.versions(name, Version.version == latest.version), None)

    report = Report.from_dict(latest.report) if latest.report else None
    if report:
        explanations = plain.explanations(report)
    else:  # earlier releases recorded no defect
        explanations = [plain.unreadable(Defect(latest.defect or Defect.OTHER), latest.fact)]
    maps = stored_maps(project.store, latest.quarantine or (version.folder if version else None))
    is_corrected = report and report.passed and any(c.handling == CORRECTED for c in explanations)
    if report and version and is_corrected and (as_sent := _as_sent(view, version, report)):
        report, maps = _with_warnings(*as_sent, report, maps)

    is_withdrawn = latest.outcome == Outcome.RECALLED or bool(
        version and latest.outcome == Outcome.PASSED and view.ledger.is_tainted(version)
    )
    if is_withdrawn:
        explanations = [_withdrawal(view, latest), *explanations]
    if view.ledger.incident(name, IncidentKind.FAILURE) and view.ledger.progress[name].fetch_failed:
        explanations = [_UNFETCHED, *explanations]

    return EvidencePage(
        title=history[0]["File"] or name,
        explanations=explanations,
        is_used=latest.outcome == Outcome.PASSED and not is_withdrawn,
        is_delivery=name in project.sources,
        report=report,
        maps=maps,
        history=history,
        has_more_history=has_more_history,
    )


def _as_sent(view: LayerView, version: Version, passed: Report) -> tuple[Report, list[Map]] | None:
    """Return the report and maps of the delivery as it was sent, or None if its snapshot is gone.

    The version shows the delivery only as we corrected it, so the delivery is read again without
    the corrections.
    """
    path = view.archive.delivery(view.name, version.source_hash) if version.source_hash else None
    if path is None:
        return None
    as_sent = criteria.as_sent(view, version, passed)
    layer_inputs = LayerInputs(
        files=[path],
        text_columns=passed.text_columns,
        date_orders=passed.date_orders,
        root=view.project.root,
        scratch=view.scratch,
    )
    validation = view.layer.run_gate(layer_inputs, as_sent, view.new_folder(), write=False)
    # The corrected version is no earlier delivery, so the maps do not show it as one.
    shown = replace(validation, criteria=replace(as_sent, baseline=None))
    return illustrated(shown.with_whereabouts())


def _with_warnings(
    as_sent: Report, maps: list[Map], passed: Report, passed_maps: list[Map]
) -> tuple[Report, list[Map]]:
    """Return the as-sent report and maps, with the warning rules' results from `passed` added."""
    warned = [result for result in passed.checks if result.warned_rows]
    if not warned:
        return as_sent, maps
    messages = {result.message for result in warned}
    cautions = [*as_sent.cautions, *(each for each in passed.cautions if each.message in messages)]
    report = replace(as_sent, checks=[*as_sent.checks, *warned], cautions=cautions)
    return report, [*maps, *passed_maps[:1]]


def _withdrawal(view: LayerView, latest: ValidationRecord) -> Explanation:
    """Return what the publisher is told of a version that was recalled or is tainted."""
    recalls = (
        r for r in view.ledger.recalls if (r.layer, r.subject) == (view.name, latest.version)
    )
    why = next((recall.why.strip().rstrip(".") for recall in recalls if recall.who != GATE), "")
    seen = "We found it to be wrong after we had begun to use it"
    if view.name not in view.project.sources:
        seen = "It, or something that it was made from, has been found wrong"
    return Explanation(
        "We have had to withdraw it",
        seen + (f": {why}." if why else "."),
        "Please look into this, and send a corrected file.",
    )


def _line(view: LayerView, records: Records, row: ValidationRecord) -> Row:
    """Return one validation as a row of the page's history."""
    arrival = records.whole(Arrival, row.arrival_id) if row.arrival_id else None
    is_recalled = f"{row.layer}@{row.version}" in view.ledger.recalled
    outcomes = {
        Outcome.PASSED: "withdrawn" if is_recalled else "used",
        Outcome.UNREADABLE: "unreadable",
    }
    crs = row.declared_crs or ""
    return {
        "Checked (UTC)": f"{row.checked_at:%Y-%m-%d %H:%M}",
        "File": arrival.file_name if arrival else "",
        "Records": f"{row.features:,}" if row.verdict else "",
        "Coordinate system": "no standard one" if is_custom(crs) else crs,
        "Outcome": outcomes.get(Outcome(row.outcome), "not used"),
    }
