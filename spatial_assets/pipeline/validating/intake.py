"""Take a source's present delivery into the archive, and number it if it is new."""

from spatial_assets.pipeline.step import Step
from spatial_assets.pipeline.validating.relocation import may_have_moved, whereto
from spatial_assets.resources.errors import DamagedError, SpatialAssetsError, StillArrivingError
from spatial_assets.resources.ledger.tables import Arrival, now
from spatial_assets.resources.sources.base import MISSING, UNREACHABLE, Snapshot, SourceStamp
from spatial_assets.resources.storage.digests import checksums


def fetch(step: Step, stamp: SourceStamp | None = None) -> None:
    """Copy the source's delivery into the archive, and record a new arrival if it differs.

    `stamp` is the source's present stamp. If it shows that the same content was sent again, nothing
    is downloaded.
    """
    if step.name in step.lineage.retired:
        raise DamagedError(
            "The layer's last delivery is lost from the archive. The layer is `retired`, so its "
            "source is not fetched again."
        )

    latest, progress = step.ledger.arrived.get(step.name), step.ledger.progress[step.name]
    if (
        latest
        and stamp
        and not progress.fetch_failed
        and stamp.has_content_of(progress.fingerprint)
    ):
        arrival = latest
    else:
        try:
            snapshot = step.project.sources[step.name].snapshot(step.scratch / "snapshot")
        except SpatialAssetsError as error:
            if not isinstance(error, StillArrivingError):
                with step.write() as records:
                    failed = records.progress(step.name)
                    failed.fingerprint = stamp.fingerprint if stamp else None
                    failed.fetch_failed = True
            # A source that still gives a stamp is there, and only its download has failed.
            if stamp and stamp.fingerprint in (MISSING, UNREACHABLE) and may_have_moved(error):
                error.append(whereto(step))
            raise
        arrival, stamp = _archived(step, snapshot), snapshot.stamp

    with step.write() as records:
        if latest is None or latest.source_hash != arrival.source_hash:
            arrival.number = latest.number + 1 if latest else 1
            records.add(arrival)
        else:
            again = records.whole(Arrival, latest.id)
            if arrival is not latest:
                again.file_name, again.checksums = arrival.file_name, arrival.checksums
            if progress.fingerprint != stamp.fingerprint:
                again.seen_at = now()
        fetched = records.progress(step.name)
        fetched.fingerprint, fetched.fetch_failed = stamp.fingerprint, False


def _archived(step: Step, snapshot: Snapshot) -> Arrival:
    """Put a snapshot in the archive, and return an arrival for it that is not in the ledger yet.

    Bytes that the archive holds already keep the file name that they first had.
    """
    folder = snapshot.path.parent
    arrival = Arrival(
        layer=step.name, source_hash=snapshot.content_hash, file_name=snapshot.path.name
    )
    if held := step.archive.delivery(step.name, arrival.source_hash):
        arrival.file_name = held.name
        folder = held.parent

    several = snapshot.path.is_dir() or sum(path.is_file() for path in folder.rglob("*")) != 1
    arrival.checksums = checksums(folder) if several else None
    if not held:
        step.confirm_lock()
        step.project.store.discard(arrival.folder)  # whatever is left of a damaged copy
        step.archive.add(step.name, folder, arrival.folder)
    return arrival
