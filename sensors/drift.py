"""The drift sensor: whatever a decision, a recall or a new version has left behind is rebuilt."""

import time
from collections.abc import Callable, Mapping

import dagster as dg

from sensors import graph
from sensors.launching import Tick, Watch
from sensors.plan import overdue
from sensors.standing import Standing, State

_MEANING = {
    State.RECALLED: "Its published version was recalled. Do not use it.",
    State.CONTAMINATED: "It was built from a recalled version. Do not use it.",
    State.AT_RISK: "Something above it was recalled. It is not rebuilt until that is mended.",
}


def drift_sensor(
    watch: Callable[[], Watch], target: dg.AssetSelection, interval_s: int
) -> dg.SensorDefinition:
    @dg.sensor(
        name="drift_sensor",
        asset_selection=target,
        minimum_interval_seconds=interval_s,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Rebuilds exactly what an incident, a decision or a new version affects.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        tick = Tick(context, watch())
        standing = tick.standing
        due = overdue(standing)
        for name in tick.watch.damaged(standing.books) - due.keys():
            # With the day, because Dagster honours a run key only once.
            due[name] = repr(
                ("damaged", standing.books.progress[name].served, int(time.time() // 86_400))
            )
        for name in tick.watch.sources:
            progress = standing.books.progress.get(name)
            if progress is None or progress.fingerprint is None:
                due.pop(name, None)  # a first delivery is the other sensor's, once it has settled
        events = observations(standing, tick.memory.get("frozen", {}))
        tick.memory["frozen"] = standing.frozen
        return tick.launch("drift", due, events)

    return sensor


def observations(standing: Standing, shown: Mapping[str, str]) -> list[dg.AssetObservation]:
    """Put each freezing and unfreezing since `shown` on its asset in the UI."""
    sweeps = {
        name: finding
        for incident in standing.books.incidents
        for event in incident.events
        for name, finding in event.detail.get("sweep", {}).items()
    }
    events = []
    for name in standing.lineage.parents:
        state = standing.frozen.get(name)
        if state != shown.get(name):
            facts: dict[str, str | bool] = {
                "state": str(state or "unfrozen"),
                "frozen": bool(state),
            }
            facts["sweep"] = sweeps.get(name, "") if state else ""
            meaning = f"Frozen ({state}). {_MEANING[state]}" if state else "No longer frozen."
            events.append(dg.AssetObservation(graph.key_of(name), meaning, metadata=facts))
    return events
