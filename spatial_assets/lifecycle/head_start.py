"""Snapshot a delivery while Dagster is still loading, which leaves the other cores idle."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar

from resources.errors import SpatialAssetsError
from resources.ledger.locks import BusyError
from resources.sources.base import Snapshot, SourceStamp
from spatial_assets.project import Project

# No layer can have this name, so it serves for a lock and a scratch folder.
_NAME = "_ahead"
_under_way: ContextVar[dict[str, Future[Snapshot]] | None] = ContextVar("snapshots", default=None)


@contextmanager
def head_start(project: Project, layers: Sequence[str]) -> Iterator[None]:
    """For a lone local delivery. With several, the wait for Dagster is small beside the work."""
    with ExitStack() as stack:
        if len(layers) == 1 and "://" not in getattr(project.layer(layers[0]), "source", "://"):
            with suppress(BusyError):  # another run has taken it
                stack.enter_context(project.ledger.lock(_NAME, wait=False))
                folder = stack.enter_context(project.store.scratch(_NAME)) / "snapshot"
                pool = stack.enter_context(ThreadPoolExecutor(1))
                snapshot = pool.submit(project.sources[layers[0]].snapshot, folder)
                stack.callback(_under_way.reset, _under_way.set({layers[0]: snapshot}))
        yield


def taken_ahead(layer: str, sighting: SourceStamp) -> Snapshot | None:
    """Only if it is of the very delivery that the holder of the layer's lock has just seen."""
    if under_way := (_under_way.get() or {}).pop(layer, None):
        with suppress(SpatialAssetsError):  # the step's own attempt will say what is wrong
            snapshot = under_way.result()
            return snapshot if snapshot.stamp.fingerprint == sighting.fingerprint else None
    return None
