"""Work that `run` does for its first steps while it waits for Dagster to start."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from checks.geography.towns import towns
from resources.archive import Archive
from resources.errors import SpatialAssetsError
from resources.ledger.locks import BusyError
from resources.sources.base import Snapshot
from resources.sources.files import FileSource
from sensors.plan import Action, Plan
from spatial_assets.project import Project

# Of its scratch folder and its lock. No layer can have this name.
_NAME = "head-start"
_TAKEN: ContextVar[tuple[str, Snapshot] | None] = ContextVar("taken", default=None)
_VERIFIED: ContextVar[tuple[str, set[str]] | None] = ContextVar("verified", default=None)


@contextmanager
def head_start(project: Project, plan: Plan, names: Sequence[str]) -> Iterator[None]:
    """The steps of these layers are to run within it."""
    with ExitStack() as stack:
        if any(name not in plan.ledger.served for name in names):
            stack.enter_context(ThreadPoolExecutor(1)).submit(towns)  # for a layer's first maps
        if name := next((each for each in names if _has_new_file(project, plan, each)), None):
            with suppress(BusyError, SpatialAssetsError):  # its step tries again, and reports
                stack.enter_context(project.ledger.lock(_NAME, wait=False))
                folder = stack.enter_context(project.store.scratch(_NAME))
                snapshot = project.sources[name].snapshot(folder / "snapshot")
                stack.callback(_TAKEN.reset, _TAKEN.set((name, snapshot)))
        elif names[0] in project.config.layers:
            stack.callback(_VERIFIED.reset, _VERIFIED.set(_verify_inputs(project, plan, names[0])))
        yield


def _verify_inputs(project: Project, plan: Plan, name: str) -> tuple[str, set[str]]:
    archive, served = Archive(project.store, project.ledger, project.store.work), plan.ledger.served
    is_built = any(task.action is Action.VALIDATE for task in plan.due.get(name, ()))
    if is_built and isinstance(project.store.archive, Path):
        with suppress(OSError):
            for parent in served.keys() & project.layer(name).parents:
                archive.artifact_if_whole(served[parent])
    return name, archive.verified


def early_verified(name: str) -> set[str]:
    """The archived inputs of this layer that have just been shown to be whole."""
    layer, files = _VERIFIED.get() or (None, set())
    return files if layer == name else set()


def _has_new_file(project: Project, plan: Plan, name: str) -> bool:
    source, progress = project.sources.get(name), plan.ledger.progress.get(name)
    if not isinstance(source, FileSource) or source.is_remote:
        return False
    return not plan.seen.sources[name].has_content_of(progress.fingerprint if progress else None)


def early_snapshot(project: Project, name: str) -> Snapshot | None:
    """Only once, and only if the source has not changed since."""
    taken = _TAKEN.get()
    if taken is None or taken[0] != name:
        return None
    _TAKEN.set(None)
    return taken[1] if taken[1].stamp == project.sources[name].stamp() else None
