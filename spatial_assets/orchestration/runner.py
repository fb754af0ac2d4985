"""`run`: what the sensors would do, done now and in this process."""

import shutil
from collections.abc import Collection, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from spatial_assets.orchestration.parallel import Outcome, in_parallel
from spatial_assets.pipeline.ownership.guarding import require_own_ledger
from spatial_assets.pipeline.ownership.renaming import take_over_histories
from spatial_assets.pipeline.planning import plan_of
from spatial_assets.pipeline.project import Project
from spatial_assets.planner.lineage import Lineage
from spatial_assets.planner.observations import Observations
from spatial_assets.planner.plan import Plan
from spatial_assets.planner.selection import Run, runs_for
from spatial_assets.planner.states import State
from spatial_assets.resources import progress
from spatial_assets.resources.database import database_failures
from spatial_assets.resources.ledger.locks import BusyError
from spatial_assets.resources.ledger.tables import IncidentKind
from spatial_assets.resources.sources.base import SourceStamp
from spatial_assets.resources.sources.stamping import stamps_of
from spatial_assets.resources.storage.store import storage_failures

if TYPE_CHECKING:
    from spatial_assets.orchestration.execution import Execution


@dataclass
class Runner:
    """Plans a project's due work and executes it, for `run` and `status`.

    Dagster is imported only if there is something to execute, or the user has assets of their own.
    """

    project: Project
    stamps: dict[str, SourceStamp] = field(default_factory=dict)
    executed: set[str] = field(default_factory=set)
    """The names of the assets and checks that `run` has tried to execute."""
    errors: dict[str, str] = field(default_factory=dict)
    """The error message of each name whose latest step failed, other than by a rejection."""
    _stack: ExitStack = field(default_factory=ExitStack)

    @cached_property
    def _dagster(self) -> "Execution":
        from spatial_assets.orchestration.execution import execution_of

        return self._stack.enter_context(execution_of(self.project))

    @cached_property
    def lineage(self) -> Lineage:
        """The layers' lineage, with the user's own assets if `definitions:` is set."""
        return self._dagster.lineage if self.project.config.definitions else self.project.lineage

    def close(self) -> None:
        """Close the Dagster instance, if it was opened."""
        self._stack.close()

    def scope(self, names: Collection[str]) -> set[str]:
        """Return the named layers, all that must run before them, and the user's checks on those.

        With no names, the scope is everything.
        """
        for name in names:
            self.project.layer(name)
        assets = {*names, *self.lineage.predecessors(names)} or set(self.lineage.parents)
        return assets | {check for check, asset in self.lineage.checks.items() if asset in assets}

    def plan(self, stamps: Mapping[str, SourceStamp], asked: Collection[str] = ()) -> Plan:
        """Return the plan for these sources' stamps, and for the names that someone `asked` for."""
        history = None
        if self.project.config.definitions:
            from spatial_assets.sensors.history import history_of

            history = history_of(self._dagster.instance, self._dagster.graph, self.lineage)
        seen = Observations(sources=stamps, dagster=history, asked=asked)
        return plan_of(self.project, self.lineage, seen)

    def local_stamps(self, names: Collection[str]) -> dict[str, SourceStamp]:
        """Return the stamps of those of the named sources that are not remote.

        Publishers' servers are not asked, so this may be done as often as anyone likes.
        """
        sources = self.project.live_sources
        return stamps_of(
            {n: sources[n] for n in sources if n in names and not sources[n].is_remote}
        )

    def run(self, scope: set[str]) -> Plan:
        """Execute runs until nothing in the scope is left to try, and return the final plan."""
        with (
            storage_failures(self.project.state_folder),
            database_failures("Dagster's storage"),  # the ledger explains its own failures
            self.project.ledger.kept_open(),
        ):
            require_own_ledger(self.project)
            take_over_histories(self.project)
            self._clear_scratch()
            self.stamps = stamps_of(
                {n: s for n, s in self.project.live_sources.items() if n in scope}
            )
            first = plan = self.plan(self.stamps, scope)

            tried: set[tuple[str, str]] = set()
            # A rejected parent makes Dagster skip a join whose other parent changed, so plan again.
            while runs := self._next_runs(plan, scope, tried):
                attempted, finished = self._execute(runs)
                waiting = scope - self.executed
                plan = self.plan({n: s for n, s in self.stamps.items() if n in waiting}, waiting)
                # A layer whose rejection rests on a layer that came later in the run gets another
                # turn.
                again = {name for name in finished if plan.changed_layer_rested_on(name)}
                tried |= {(name, plan.cause_stamp(name)) for name in attempted - again}

            if self.executed or plan.seen.dagster:
                self._show(plan, first)
                self._prune_history()
            return plan

    def _execute(self, runs: list[Run]) -> tuple[set[str], set[str]]:
        """Execute runs, and return the names that were attempted, and those that had no error."""

        def execute(run: Run) -> Outcome:
            return Outcome(run, *self._dagster.execute(run, self.lineage))

        # The user's own definitions may hold anything, so they are loaded in this process alone.
        is_shared = len(runs) > 1 and self.project.file and not self.project.config.definitions
        outcomes = in_parallel(self.project, runs, execute) if is_shared else map(execute, runs)
        if is_shared:
            self._stack.callback(self._clear_scratch)  # an interrupted worker is simply killed

        attempted: set[str] = set()
        finished: set[str] = set()
        total = sum(len(run.names) for run in runs)
        for run, began, errors in outcomes:
            attempted |= began or {*run.names}
            finished |= began - errors.keys()
            self.errors = {n: e for n, e in self.errors.items() if n not in began} | errors
            if run.batch:
                progress.milestone(f"{len(attempted):,} of {total:,} layers are done.")
        self.executed |= attempted
        return attempted, finished

    def _next_runs(self, plan: Plan, scope: set[str], tried: set[tuple[str, str]]) -> list[Run]:
        """Return the next run if any is due, or all the batches into which that run was split.

        A crash or a hang must not hold up the rest, so users' assets run last, with the layers that
        have crashed before or whose query or function has failed before.
        """
        due = {
            name
            for name in plan.due
            if name in scope and (name, plan.cause_stamp(name)) not in tried
        }

        crash_counts = {
            name: row.attempts for name, row in plan.ledger.progress.items() if name in due
        }
        for name, crashes in crash_counts.items():
            if plan.timeouts_s.get(name) and plan.ledger.incident(name, IncidentKind.FAILURE):
                crash_counts[name] = max(crashes, 1)
        crash_counts |= dict.fromkeys(self.lineage.own, 1)

        for most in sorted({0, *crash_counts.values()}):
            later = {name for name, count in crash_counts.items() if count > most}
            held = (
                later | self.lineage.successors(later & due) | (self.lineage.parents.keys() - scope)
            )
            if runs := runs_for(plan, due, held):
                batches = [run for run in runs if run.batch and run.incidents == runs[0].incidents]
                return batches or runs[:1]
        return []

    def _show(self, plan: Plan, first: Plan) -> None:
        """Keep the UI and the incidents current, as the drift sensor would if it were running."""
        from spatial_assets.orchestration.status_checks import StatusChecks
        from spatial_assets.sensors.drift import freezing_events, record_check_failures

        if plan.seen.dagster:
            record_check_failures(self.project.ledger, plan)
        thawed = {name: state for name, state in first.frozen.items() if name not in plan.frozen}
        if not self.executed:
            return

        project, instance = self.project, self._dagster.instance
        before, now = StatusChecks(project, first), StatusChecks(project, plan)
        # A step reports on its own layer, if it succeeds.
        changed = [
            name
            for name in plan.lineage.layers
            if (name in self.executed and plan.state(name) is not State.OK)
            or (name not in self.executed and now.stamp(name) != before.stamp(name))
            or (name in self.executed and project.layer(name).is_made_of_parts)
        ]
        shown = {*changed, *thawed, *plan.frozen}.intersection(plan.lineage.layers)
        if not (shown or thawed or plan.frozen):
            return

        graph = self._dagster.graph_of(sorted(shown))
        for event in freezing_events(project.ledger, plan, graph, thawed):
            instance.report_runless_asset_event(event)
        for evaluation in now.evaluations(sorted(shown), graph, instance):
            instance.report_runless_asset_event(evaluation)

    def _prune_history(self) -> None:
        from spatial_assets.orchestration.retention import prune_history

        prune_history(self.project, self._dagster.instance)

    def _clear_scratch(self) -> None:
        """Delete the scratch folders that killed steps have left behind."""
        for folder in self.project.store.work.glob("*"):
            with suppress(BusyError), self.project.ledger.lock(folder.name, wait=False):
                shutil.rmtree(folder, ignore_errors=True)
