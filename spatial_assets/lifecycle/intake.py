"""Take a source's present delivery into the archive, and number it if it is new."""

from resources.errors import DeliveryError
from resources.ledger.tables import Arrival, now
from resources.sources.base import MISSING, Snapshot, SourceStamp
from spatial_assets.lifecycle.head_start import taken_ahead
from spatial_assets.lifecycle.step import Step


def take_in(step: Step) -> SourceStamp:
    source, books = step.project.sources[step.name], step.ledger.books([step.name])
    latest, known = books.arrived.get(step.name), books.progress[step.name].fingerprint
    try:
        sighting = source.stamp()
        if latest and sighting.has_content_of(known) and step.store.holds(latest.folder):
            arrival = latest
        else:
            snapshot = taken_ahead(step.name, sighting) or source.snapshot(
                step.scratch / "snapshot"
            )
            arrival, sighting = _archived(step, snapshot), snapshot.stamp
    except DeliveryError:
        with step.ledger.write() as records:
            records.progress(step.name).fingerprint = MISSING
        raise

    step.confirm_lock()
    with step.ledger.write() as records:
        progress = records.progress(step.name)
        if latest is None or latest.source_hash != arrival.source_hash:
            arrival.number = latest.number + 1 if latest else 1
            records.add(arrival)
            progress.terms = None
        else:
            again = records.arrival(latest.id)
            again.file_name = arrival.file_name
            if known != sighting.fingerprint:
                again.seen_at = now()
        progress.fingerprint = sighting.fingerprint
    return sighting


def _archived(step: Step, snapshot: Snapshot) -> Arrival:
    """Bytes that the archive holds already keep the name that they first had."""
    arrival = Arrival(
        layer=step.name, source_hash=snapshot.content_hash, file_name=snapshot.path.name
    )
    with step.ledger.read() as records:
        same = Arrival.source_hash == arrival.source_hash
        held = records.history(Arrival, step.name, same, ~Arrival.pruned, most=1)
    if held and step.store.holds(arrival.folder):
        arrival.file_name = held[0].file_name
    else:
        step.archive(snapshot.path.parent, arrival.folder)
    return arrival
