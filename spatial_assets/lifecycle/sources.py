"""Bring a source layer's ledger up to date with its latest arrival and with people's decisions."""

from resources.digests import digest
from resources.errors import DeliveryError
from resources.ledger.tables import Arrival, IncidentKind, Judgement, Outcome, Publication, Version
from sensors.standing import Standing
from spatial_assets.config import SourceLayer
from spatial_assets.lifecycle import incidents
from spatial_assets.lifecycle.audit import audit_version
from spatial_assets.lifecycle.recording import record, record_unreadable
from spatial_assets.lifecycle.step import Step
from spatial_assets.lifecycle.trials import Case, Rulings, try_delivery


def update_source(step: Step, layer: SourceLayer) -> None:
    _serve_newest_good(step)
    standing = step.standing()
    books = standing.books
    arrival = books.arrived.get(step.name)
    if arrival is None:
        return
    rulings = Rulings.on(step, arrival)
    served = books.served[step.name] if standing.is_usable(step.name) else None
    last = baseline_for(step, arrival, standing)
    terms = digest(step.project.rules(step.name), [r.id for r in rulings.repairs], rulings.accepted)
    case = Case(terms, last.version if last else None, arrival)
    if stands(step, books.judged.get(step.name), case, books.recalled):
        return
    try:
        trial = try_delivery(step, layer, arrival, rulings, last)
        record(step, case, trial)
    except DeliveryError as error:
        record_unreadable(step, case, str(error))
        return
    now_served = step.standing().books.served.get(step.name)
    if (
        rulings.repairs
        and served
        and now_served
        and served.source_hash == arrival.source_hash
        and served.reading != now_served.reading
    ):
        why = f"its delivery was repaired, as version {now_served.version}"
        incidents.recall(
            step.project, step.name, [served], rulings.repairs[-1].who, why, superseded=True
        )


def baseline_for(step: Step, arrival: Arrival, standing: Standing) -> Version | None:
    """The last good version. One made of these same bytes serves only to keep rows set aside."""
    if not standing.is_usable(step.name):
        return None
    served = step.version(standing.books.served[step.name].version)
    is_other = served.source_hash != arrival.source_hash
    return served if is_other or served.report["tally"]["set_aside"] else None


def stands(step: Step, judged: Judgement | None, case: Case, recalled: frozenset[str]) -> bool:
    """Whether judging again could only repeat this judgement."""
    if judged is None or (judged.terms, judged.arrival_id) != (
        case.terms,
        case.arrival and case.arrival.id,
    ):
        return False
    if judged.outcome not in (Outcome.PASSED, Outcome.RECALLED):
        return judged.baseline == case.baseline
    if judged.outcome == Outcome.RECALLED:
        return any(key.endswith(f"@{judged.version}") for key in recalled)
    with step.ledger.read() as records:
        version = records.version(step.name, judged.version or "")
    return version is not None and (version.key in recalled or step.store.holds(version.artifact))


def _is_whole(step: Step, version: Version) -> bool:
    """Whether the archive still has what a rollback needs."""
    with step.ledger.read() as records:
        snapshot = records.arrival(version.arrival_id).folder if version.arrival_id else None
    return not version.pruned and all(
        map(step.store.holds, filter(None, (version.artifact, snapshot)))
    )


def _serve_newest_good(step: Step) -> None:
    """After a recall, roll back; after a recall is undone, come forward again."""
    books = step.standing().books
    served = books.served.get(step.name)
    if served is None or step.name not in books.decided:
        return
    with step.ledger.read() as records:
        versions = records.versions(step.name)
    for version in versions:
        if version.key in books.recalled:
            continue
        if version.version == served.version:
            return
        if not _is_whole(step, version):
            continue
        if not audit_version(step, version).passed:
            continue
        step.confirm_lock()
        with step.ledger.write() as records:
            if version.key in records.recalled():
                continue
            rollback = served.key in books.recalled
            records.add(Publication(layer=step.name, version=version.version, rollback=rollback))
            if rollback and (incident := records.open_incident(step.name, IncidentKind.RECALL)):
                records.note(incident, f"Rolled {step.name} back to version {version.version}.")
        return
