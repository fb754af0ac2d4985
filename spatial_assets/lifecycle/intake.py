"""Take a source's present delivery into the archive, and number it if it is new."""

from resources.errors import DeliveryError
from resources.ledger.tables import Arrival, now
from resources.sources import MISSING, Sighting
from sensors.plan import is_new
from spatial_assets.lifecycle.step import Step


def take_in(step: Step) -> Sighting:
    source, standing = step.project.sources[step.name], step.standing()
    latest = standing.books.arrived.get(step.name)
    try:
        sighting = source.look()
        if (
            latest
            and sighting.exact
            and not is_new(standing, step.name, sighting)
            and step.store.holds(latest.folder)
        ):
            return sighting
        snapshot = source.snapshot(step.scratch / "snapshot")
    except DeliveryError:
        with step.ledger.write() as records:
            records.progress(step.name).fingerprint = MISSING
        raise

    arrival = Arrival(
        layer=step.name,
        number=latest.number + 1 if latest else 1,
        source_hash=snapshot.content_hash,
        file_name=snapshot.path.name,
    )
    with step.ledger.read() as records:
        same = records.history(
            Arrival, step.name, Arrival.source_hash == arrival.source_hash, ~Arrival.pruned, most=1
        )
    if same and step.store.holds(arrival.folder):
        arrival.file_name = same[0].file_name
    else:
        step.archive(snapshot.path.parent, arrival.folder)
    step.confirm_lock()
    with step.ledger.write() as records:
        progress = records.progress(step.name)
        if latest is None or latest.source_hash != arrival.source_hash:
            records.add(arrival)
            progress.terms = None
        else:
            again = records.arrival(latest.id)
            again.file_name = arrival.file_name
            if progress.fingerprint != snapshot.sighting.fingerprint:
                again.seen_at = now()
        progress.fingerprint = snapshot.sighting.fingerprint
    return snapshot.sighting
