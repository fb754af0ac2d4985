"""`run`: what the sensors would do, done now and in this process."""

import shutil
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress
from typing import TYPE_CHECKING

from resources.errors import SpatialAssetsError
from resources.ledger.locks import BusyError
from resources.ledger.tables import IncidentKind
from resources.store import storage_failures
from sensors.lineage import Lineage
from sensors.plan import is_new, overdue, rebuild_plan, sight
from sensors.standing import Standing
from spatial_assets.lifecycle.head_start import head_start
from spatial_assets.lifecycle.serving import damaged, lacks_table
from spatial_assets.project import Project

if TYPE_CHECKING:
    from spatial_assets.orchestration.execution import Execution


def has_news(project: Project, standing: Standing, name: str) -> bool:
    try:
        sighting = sight(project.sources[name])
    except SpatialAssetsError:
        return True  # its step will say what is wrong
    return not sighting.exact or is_new(standing, name, sighting)


@dataclass
class Runner:
    """Dagster is imported only if there is something to execute, or assets of the user's own."""

    project: Project
    executed: set[str] = field(default_factory=set)
    failures: dict[str, str] = field(default_factory=dict)
    """Steps that raised something other than a verdict or an expected error."""
    _stack: ExitStack = field(default_factory=ExitStack)

    @cached_property
    def _dagster(self) -> "Execution":
        from spatial_assets.orchestration.execution import execution_of

        return self._stack.enter_context(execution_of(self.project))

    @cached_property
    def lineage(self) -> Lineage:
        return self._dagster.lineage if self.project.config.definitions else self.project.lineage

    def scope(self, names: Collection[str]) -> set[str]:
        """The named layers and those they are built from; or, with none named, everything."""
        for name in names:
            self.project.layer(name)
        return {*names, *self.lineage.above(names)} or set(self.lineage.parents)

    def close(self) -> None:
        self._stack.close()

    def run(self, names: Collection[str] = ()) -> None:
        with storage_failures(self.project.state):
            scope, standing = self.scope(names), self.standing()
            held = self.lineage.parents.keys() - scope | (
                self._dagster.unlaunchable if self.lineage.foreign else set()
            )
            self._clear_scratch()
            fresh = self._with_news(standing, scope)
            seeds, tried = fresh | self._unfinished(standing, scope), set()
            # A rejected parent makes Dagster skip a join whose other parent changed, so plan again.
            while True:
                due = overdue(standing)
                seeds |= {name for name, signature in due.items() if (name, signature) not in tried}
                plan = rebuild_plan(standing, seeds, held | self.failures.keys())
                if not plan:
                    return
                with head_start(self.project, [name for name in plan if name in fresh]):
                    started, failures = self._dagster.execute(plan, standing)
                self.executed |= started
                self.failures |= failures
                standing, seeds, fresh = self.standing(), set(), set()
                after = overdue(standing)
                tried |= {(name, after.get(name)) for name in started or plan}

    def _with_news(self, standing: Standing, scope: set[str]) -> set[str]:
        sources = [name for name in self.project.sources if name in scope]
        with ThreadPoolExecutor(8) as pool:
            return set(
                compress(sources, pool.map(partial(has_news, self.project, standing), sources))
            )

    def _unfinished(self, standing: Standing, scope: set[str]) -> set[str]:
        """What the terms cannot show: lost files and tables, and errors worth a retry."""
        layers = scope.intersection(self.lineage.layers)
        lost = damaged(self.project, standing.books)
        return {name for name in layers if name in lost or self._needs_retry(standing, name)}

    def _needs_retry(self, standing: Standing, name: str) -> bool:
        progress = standing.books.progress.get(name)
        if standing.incident(name, IncidentKind.FAILURE) or (progress and progress.attempts):
            return True
        try:
            return standing.is_usable(name) and lacks_table(
                self.project, standing.books.served[name]
            )
        except SpatialAssetsError:
            return True

    def standing(self) -> Standing:
        built_at = self._dagster.built_at() if self.lineage.foreign else {}
        return replace(self.project.standing(self.lineage), built_at=built_at)

    def _clear_scratch(self) -> None:
        """Of steps that were killed."""
        for folder in self.project.store.work.glob("*"):
            with suppress(BusyError), self.project.ledger.lock(folder.name, wait=False):
                shutil.rmtree(folder, ignore_errors=True)
