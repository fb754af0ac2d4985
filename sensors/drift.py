"""The drift sensor: whatever a decision, a recall or a new version has left behind is rebuilt."""

import time
from collections.abc import Callable, Collection, Mapping
from datetime import UTC, datetime

import dagster as dg

from spatial_assets.planner.plan import Plan
from spatial_assets.planner.states import State
from spatial_assets.resources.ledger.ledger import Ledger
from spatial_assets.resources.ledger.tables import IncidentKind
from spatial_assets.sensors.graph import ProjectGraph
from spatial_assets.sensors.history import unreported_checks
from spatial_assets.sensors.launching import Tick, Watch
from spatial_assets.sensors.runs import CLOCK_SLACK_S, failed_assets

# Each layer's status costs a tick some time. The rest go out on the next tick.
MOST_SHOWN = 100


def drift_sensor(
    name: str, watch: Callable[[], Watch], target: dg.AssetSelection, interval_s: int
) -> dg.SensorDefinition:
    """Return the sensor that launches all due work but new deliveries, and tells people.

    `watch` is called at each tick, and returns the project as it is then configured.
    """

    @dg.sensor(
        name=name,
        asset_selection=target,
        minimum_interval_seconds=interval_s,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Rebuilds exactly what an incident, a decision or a new version affects.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        tick = Tick(context, watch())
        plan = tick.plan()  # no source is asked: deliveries are left to the delivery sensor
        record_check_failures(tick.watch.ledger, plan)
        events = freezing_events(tick.watch.ledger, plan, tick.graph, tick.cursor.get("frozen", {}))
        tick.cursor["frozen"] = plan.frozen
        statuses, requests = _status_events(tick, plan), tick.request("drift", plan, plan.due)
        tick.watch.notify(plan, bool(tick.busy), bool(requests))
        if not requests:
            tick.watch.prune_history(context.instance)
        return tick.result(requests, [*events, *statuses])

    return sensor


def record_check_failures(ledger: Ledger, plan: Plan) -> None:
    """Open or close each layer's incident for a failed blocking check of the user's own.

    The incidents serve the alerts, and whoever cannot see the user's definitions.
    """
    for layer in plan.lineage.layers:
        incident = plan.ledger.incident(layer, IncidentKind.CHECK)
        failure = plan.check_failures.get(layer)
        if failure and (incident is None or incident.summary != failure):
            with ledger.write() as records:
                records.report_incident(layer, IncidentKind.CHECK, "own_check", failure)
        elif incident and not failure and not _has_due_check(plan, layer):
            with ledger.write() as records:
                records.close_incident(
                    layer, IncidentKind.CHECK, "no blocking check of yours fails now"
                )


def _has_due_check(plan: Plan, layer: str) -> bool:
    return any(check in plan.due for check, asset in plan.lineage.checks.items() if asset == layer)


def _status_events(tick: Tick, plan: Plan) -> list[dg.AssetCheckEvaluation]:
    """Return check evaluations for layers whose state changed, or that a failed run skipped."""
    status_checks, shown = tick.watch.status_checks(plan), tick.cursor.get("shown", {})
    # A source that only waits for its first step has nothing to show, and there may be thousands.
    unbegun = (name for name in plan.lineage.sources if name not in plan.ledger.progress)
    left_out = tick.busy.union(name for name in unbegun if not plan.obstacles[name])
    stamps = {
        name: status_checks.stamp(name) for name in plan.lineage.layers if name not in left_out
    }
    skipped = _skipped(tick, stamps)
    changed = sorted(
        (name for name in stamps if stamps[name] != shown.get(name) or name in skipped),
        key=lambda name: (name not in plan.frozen, plan.state(name) is State.OK),
    )

    later = set(changed[MOST_SHOWN:])
    tick.cursor["shown"] = {name: stamp for name, stamp in stamps.items() if name not in later}
    return status_checks.evaluations(changed[:MOST_SHOWN], tick.graph, tick.context.instance)


def _skipped(tick: Tick, layers: Collection[str]) -> set[str]:
    """Return the layers that a run skipped after a failure, even if it ended between two ticks."""
    now, instance, graph = time.time(), tick.context.instance, tick.graph
    since = datetime.fromtimestamp(tick.cursor.get("at", now) - CLOCK_SLACK_S, UTC)
    tick.cursor["at"] = now
    failed = failed_assets(instance, graph, since).intersection(layers)
    return {graph.name_of(key.asset_key) for key in unreported_checks(instance, graph, failed)}


def freezing_events(
    ledger: Ledger, plan: Plan, graph: ProjectGraph, shown: Mapping[str, str]
) -> list[dg.AssetObservation]:
    """Return an observation, for the UI, of each asset whose frozen state differs from `shown`.

    `shown` has the state of each asset that the UI last showed as frozen.
    """
    changed = [name for name in plan.lineage.parents if plan.frozen.get(name) != shown.get(name)]
    if not changed:
        return []
    with ledger.read() as records:
        assessments = records.sweep_findings(plan.ledger.incidents)

    events = []
    for name in changed:
        meaning, facts = "No longer frozen.", {"state": "unfrozen", "frozen": False, "sweep": ""}
        if state := plan.frozen.get(name):
            meaning = f"Frozen ({state}). {plan.why_frozen(name)} Do not use it."
            facts = {"state": str(state), "frozen": True, "sweep": assessments.get(name, "")}
        events.append(dg.AssetObservation(graph.key_of(name), meaning, metadata=facts))  # type: ignore[arg-type]
    return events
