"""`check --project`: take the layers' own steps, on a copy of the ledger that is thrown away."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from spatial_assets.cli.check.previews import Effect, Preview, preview_of
from spatial_assets.pipeline.forgetting import Leftovers
from spatial_assets.pipeline.ownership.renaming import take_over_histories
from spatial_assets.pipeline.planning import ledger_plan, pending_renames
from spatial_assets.pipeline.project import Project
from spatial_assets.pipeline.refresh import do_tasks
from spatial_assets.pipeline.step import locked_step
from spatial_assets.planner.lineage import Lineage
from spatial_assets.planner.observations import Observations
from spatial_assets.planner.plan import Action, Plan
from spatial_assets.resources import progress
from spatial_assets.resources.errors import SpatialAssetsError
from spatial_assets.resources.exports.base import Export
from spatial_assets.resources.ledger.copying import copy_of
from spatial_assets.resources.ledger.ledger import Ledger
from spatial_assets.resources.storage.overlay import OverlayStore
from spatial_assets.resources.storage.store import Store
from spatial_assets.wording import listed


@dataclass(frozen=True, kw_only=True)
class _StandIn(Project):
    """A project that has the real project's sources and history, and writes only in `folder`."""

    real: Project
    folder: Path

    counts_every_change: ClassVar[bool] = True

    @cached_property
    def lineage(self) -> Lineage:
        """The real graph, but with no `deps`, since the user's own assets do not run here."""
        return replace(self.real.lineage, deps={})

    @cached_property
    def ledger(self) -> Ledger:
        """A copy of the real ledger, in `folder`."""
        return copy_of(self.real.ledger, self.folder / "ledger.db")

    @cached_property
    def store(self) -> Store:
        """A store that reads through to the real archive, and writes in `folder`."""
        archive = self.folder / "archive"
        for name in self.config.layers:  # `require_ours` lists these
            (archive / "versions" / name).mkdir(parents=True)
        published, work = self.folder / "published", self.folder / "work"
        return OverlayStore(published, archive, work, self.config.store, below=self.real.store)

    @cached_property
    def exports(self) -> dict[str, list[Export]]:
        """Only each layer's own file, so that no database is within reach."""
        return {name: exports[:1] for name, exports in super().exports.items()}


def rehearse(project: Project, layers: Sequence[str] = (), *, builds: bool = True) -> list[Preview]:
    """Return what `run` would do to each layer, in dependency order, and change nothing.

    With `layers`, look only at those layers, at what they need, and at what is built from them.
    Without `builds`, leave out what is built from them.
    """
    for name in layers:
        project.layer(name)
    lineage = project.lineage
    wanted = {*layers, *(lineage.below(layers) if builds else ())}
    wanted = {*wanted, *lineage.predecessors(wanted)} or {*lineage.layers}
    _ = project.exports  # refuses a source that would read the project's own files

    with tempfile.TemporaryDirectory() as folder:
        stand_in = _StandIn(project.config, project.root, real=project, folder=Path(folder))
        renames = {
            name: _of_rename(stand_in, former) for name, former in pending_renames(stand_in).items()
        }
        take_over_histories(stand_in)
        before = stand_in.ledger.snapshot()  # a ledger that cannot be used is no layer's fault

        errors: dict[str, str] = {}
        due = names = [name for name in stand_in.lineage.order if name in wanted]
        # As in a run, a rejection is validated again once a layer that it rests on has changed.
        for attempt in range(len(names) + 1):
            for name in due:
                try:
                    _take_step(stand_in, name, is_first_attempt=attempt == 0)
                except SpatialAssetsError as error:
                    errors[name] = str(error)
            plan = ledger_plan(stand_in)
            due = [name for name in names if name not in errors and _needs_validation(plan, name)]
            if not due:
                break
        previews = {n: preview_of(stand_in, plan, before, n, errors.get(n)) for n in names}

    for name in renames.keys() & previews:
        preview = previews[name]
        effect = Effect.CHANGED if preview.effect is Effect.UNCHANGED else preview.effect
        previews[name] = replace(preview, effect=effect, remarks=[renames[name], *preview.remarks])
    return [*previews.values()]


def _of_rename(project: Project, former: str) -> str:
    """Return sentences on what a rename would do."""
    remark = f"It would take over the history of {former}."
    if files := sorted(Leftovers.of(project, former).files):
        remark += f" Files under the new name would replace {listed(files)}."
    return remark


def _needs_validation(plan: Plan, name: str) -> bool:
    return any(task.action is Action.VALIDATE for task in plan.tasks(name))


def _take_step(project: Project, name: str, *, is_first_attempt: bool) -> None:
    """Take the layer's step as far as its validation, and write no export."""
    with progress.working_on(name), locked_step(project, name) as step:
        step.companions = frozenset(project.source_layers)
        with step.write() as records:
            records.progress(name)
        source = project.live_sources.get(name) if is_first_attempt else None
        actions = (Action.ROLL_BACK, Action.FETCH, Action.VALIDATE)
        if errors := do_tasks(
            step, Observations(), source.stamp_or_failure() if source else None, actions
        ):
            raise errors[0]
