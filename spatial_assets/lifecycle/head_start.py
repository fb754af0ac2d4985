"""Copy one local delivery while `run` waits for Dagster, and hand the copy to its step."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar

from resources.errors import SpatialAssetsError
from resources.ledger.locks import BusyError
from resources.sources.base import Snapshot
from spatial_assets.project import Project

# Of its scratch folder and its lock. No layer can have this name.
_NAME = "head-start"
_TAKEN: ContextVar[tuple[str, Snapshot] | None] = ContextVar("taken", default=None)


@contextmanager
def snapshot_taken_early(project: Project, name: str) -> Iterator[None]:
    with ExitStack() as stack:
        with suppress(BusyError, SpatialAssetsError):  # its step tries again, and reports
            stack.enter_context(project.ledger.lock(_NAME, wait=False))
            folder = stack.enter_context(project.store.scratch(_NAME))
            snapshot = project.sources[name].snapshot(folder / "snapshot")
            stack.callback(_TAKEN.reset, _TAKEN.set((name, snapshot)))
        yield


def early_snapshot(project: Project, name: str) -> Snapshot | None:
    """Only once, and only if the source has not changed since."""
    taken = _TAKEN.get()
    if taken is None or taken[0] != name:
        return None
    _TAKEN.set(None)
    return taken[1] if taken[1].stamp == project.sources[name].stamp() else None
