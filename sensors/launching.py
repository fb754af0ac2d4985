"""What both sensors do at a tick: turn due work into run requests, and pace the retries."""

import json
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple, Protocol

import dagster as dg

from spatial_assets.planner.batches import MOST_LAYERS
from spatial_assets.planner.lineage import Lineage
from spatial_assets.planner.observations import Observations
from spatial_assets.planner.plan import Plan
from spatial_assets.planner.selection import Run, runs_for
from spatial_assets.resources.ledger.ledger import Ledger
from spatial_assets.resources.ledger.tables import IncidentKind
from spatial_assets.resources.sources.base import Source
from spatial_assets.sensors.executing import MOST_ISOLATED, has_crashed, run_config_for
from spatial_assets.sensors.graph import ProjectGraph
from spatial_assets.sensors.history import history_of
from spatial_assets.sensors.polling import Polling
from spatial_assets.sensors.runs import busy_assets

# The first tries are 1, 3 and 9 polls apart. The rest are for a long outage.
QUICK_TRIES, BACKOFF = 4, 3
SLOW_RETRY_S = 3600
# Each request costs a tick some time. What is left over goes out on the next one.
MOST_RUNS = 10
# A layer in a queued batch cannot join an urgent run, such as a rollback, so the queue stays short.
MOST_BUSY = 4 * MOST_LAYERS


class LayerStatuses(Protocol):
    """What the UI is to show of each layer between runs."""

    def stamp(self, name: str) -> str:
        """Return a stamp that changes whenever the results of the layer's checks would."""

    def evaluations(
        self, names: Iterable[str], graph: ProjectGraph, instance: dg.DagsterInstance
    ) -> list[dg.AssetCheckEvaluation]:
        """Return these layers' check evaluations, to be reported outside a run."""


@dataclass(frozen=True)
class Watch:
    """A project as the sensors see it."""

    ledger: Ledger
    layers: Lineage
    sources: Mapping[str, Source]
    plan: Callable[[Lineage, Observations], Plan]
    poll: timedelta
    polling: Mapping[str, Polling]
    status_checks: Callable[[Plan], LayerStatuses]
    notify: Callable[[Plan, bool, bool], None]
    """Sends the messages that are due, given whether runs are going on and are to be launched."""
    prune_history: Callable[[dg.DagsterInstance], None]
    prefix: tuple[str, ...]
    checks: Callable[[str, dg.AssetKey], set[dg.AssetCheckKey]]
    """Given a layer's name and key, returns the keys of its checks as they are configured now."""


class _Tries(NamedTuple):
    """How many runs were requested for an asset under one cause stamp, and when the last was."""

    cause_stamp: str
    number: int
    last_at: float


class Tick:
    """One evaluation of a sensor, with its cursor. Call `plan`, `request` and then `result`."""

    def __init__(self, context: dg.SensorEvaluationContext, watch: Watch) -> None:
        assert context.repository_def is not None
        self.context, self.watch = context, watch
        self.graph = ProjectGraph(context.repository_def.asset_graph, watch.prefix)
        self.lineage = self.graph.lineage(watch.layers)
        self.cursor: dict[str, Any] = json.loads(context.cursor or "{}")
        self.busy: set[str] = set()
        self.postponed: set[str] = set()
        """The due assets for whose runs `request` had no room."""

    def plan(self, **seen: Any) -> Plan:
        """Return the present plan, and note in `busy` the assets that unfinished runs have.

        The keyword arguments are further fields of `Observations`.
        """
        instance = self.context.instance
        # Runs are read before the ledger: one that ends in between must not look undone.
        self.busy = busy_assets(
            instance, self.watch.ledger, self.graph, self.lineage, self.watch.poll
        )
        history = history_of(instance, self.graph, self.lineage)
        return self.watch.plan(self.lineage, Observations(dagster=history, **seen))

    def request(self, cause: str, plan: Plan, due: Collection[str]) -> list[dg.RunRequest]:
        """Return run requests for the `due` names, and note these tries in the cursor.

        An asset is held back while it, or an asset before it, is in an unfinished run, and while
        its next retry is not due. `cause` goes into each run's key and tags.
        """
        held = self.busy | self.lineage.successors(self.busy)
        tries = {name: _Tries(*values) for name, values in self.cursor.get("tries", {}).items()}
        tries = {
            name: tried
            for name, tried in tries.items()
            if name in held or (name in due and tried.cause_stamp == plan.cause_stamp(name))
        }
        seeds = {name for name in due if name not in held and self._may_try(plan, name, tries)}

        requests, now = [], time.time()
        for run in self._runs_with_room(runs_for(plan, seeds, held)):
            config = self._run_config(plan, run, is_retry=not tries.keys().isdisjoint(run.names))
            for name in run.roots:
                number = tries[name].number + 1 if name in tries else 1
                tries[name] = _Tries(plan.cause_stamp(name), number, now)
            assets, checks = self.graph.selection(self.lineage, run)
            checks = sorted({*checks} - self._removed_checks(run.names))
            key = f"{cause}:{run.roots[0]}:{now}"  # a failed run uses up its key
            requests.append(
                dg.RunRequest(
                    key,
                    run_config=config,
                    asset_selection=assets,
                    asset_check_keys=checks,
                    tags=run.tags(cause),
                )
            )

        self.cursor["tries"] = tries
        return requests

    def result(
        self,
        requests: Sequence[dg.RunRequest],
        events: Sequence[dg.AssetObservation | dg.AssetCheckEvaluation] = (),
    ) -> dg.SensorResult:
        """Return the tick's result, with the cursor as it now stands."""
        idle = None if requests else "Nothing is due."
        if self.postponed and not requests:
            idle = f"{len(self.postponed):,} layers wait for the runs that are under way."
        return dg.SensorResult(requests, idle, json.dumps(self.cursor), asset_events=[*events])

    def _runs_with_room(self, runs: list[Run]) -> list[Run]:
        """Return the runs to ask for at this tick. A large run waits while many are busy."""
        chosen: list[Run] = []
        busy = len(self.busy)
        for run in runs:
            may_jump = not run.batch and (run.incidents or len(run.names) <= MOST_ISOLATED)
            if len(chosen) < MOST_RUNS and (may_jump or busy < MOST_BUSY):
                chosen.append(run)
                busy += len(run.names)
            else:
                self.postponed.update(run.names)
        return chosen

    def _run_config(self, plan: Plan, run: Run, *, is_retry: bool) -> dict[str, Any]:
        assert self.context.repository_def is not None
        is_all_layers = self.graph.keys.keys() >= {*run.names}
        may_crash = is_retry or not is_all_layers or has_crashed(plan.ledger, run.names)
        return run_config_for(self.context.repository_def, run.names, may_crash=may_crash)

    def _removed_checks(self, names: Iterable[str]) -> set[dg.AssetCheckKey]:
        """Return these layers' checks that Dagster has loaded, but that are not configured now.

        A run loads the definitions anew, and fails if it is asked for a check that has gone since.
        """
        keys = self.graph.keys
        return {
            check
            for name in keys.keys() & names
            for check in {*self.graph.checks_of(name)} - self.watch.checks(name, keys[name])
        }

    def _first_wait_s(self, name: str) -> float:
        """Return how long to wait before the first retry, which is at least one poll.

        For a source with an interval of its own, the last of the quick tries waits that interval.
        """
        own_s = self.watch.polling[name].every_s if name in self.watch.polling else 0
        return float(max(self.watch.poll.total_seconds(), own_s / BACKOFF ** (QUICK_TRIES - 2)))

    def _may_try(self, plan: Plan, name: str, tries: Mapping[str, _Tries]) -> bool:
        """Whether the asset has waited long enough since its last try.

        Once a layer's quick tries are used up, this also opens a failure incident for it.
        """
        if name not in tries:
            return True
        number, waited_s = tries[name].number, time.time() - tries[name].last_at
        if number < QUICK_TRIES:
            return bool(waited_s >= self._first_wait_s(name) * BACKOFF ** (number - 1))
        if name in plan.settings and not plan.ledger.incident(name, IncidentKind.FAILURE):
            with self.watch.ledger.write() as records:
                summary = f"{number} runs in a row did not finish it. See their logs in Dagster."
                records.progress(name)
                records.report_incident(name, IncidentKind.FAILURE, "crashed", summary)
        return waited_s >= SLOW_RETRY_S
