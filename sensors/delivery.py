"""The delivery sensor: a delivery that has stopped changing is materialized."""

import time
from collections.abc import Callable

import dagster as dg

from spatial_assets.planner.batches import MOST_LAYERS
from spatial_assets.planner.plan import Action
from spatial_assets.resources.sources.stamping import stamps_of
from spatial_assets.resources.storage.digests import digest
from spatial_assets.sensors.launching import Tick, Watch
from spatial_assets.sensors.polling import LastPoll, PollSchedule

# Dagster gives a tick 60 s. A source that has not answered by now is asked again next time.
STAMP_BUDGET_S = 30
# The time for all remote publishers together, which is a little more than one request may take.
PUBLISHERS_BUDGET_S = 6


def delivery_sensor(
    name: str, watch: Callable[[], Watch], target: dg.AssetSelection, interval_s: int
) -> dg.SensorDefinition:
    """Return the sensor that launches a run once a source's new stamp is the same at two ticks.

    `watch` is called at each tick, and returns the project as it is then configured.
    """

    @dg.sensor(
        name=name,
        asset_selection=target,
        minimum_interval_seconds=interval_s,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Materializes a new or changed delivery.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        tick = Tick(context, watch())
        sources = {n: s for n, s in tick.watch.sources.items() if n in tick.lineage.parents}
        looks = {name: LastPoll(*look) for name, look in tick.cursor.get("looks", {}).items()}
        schedule, now = PollSchedule(tick.watch.polling, looks), time.time()
        asked = {name: sources[name] for name in schedule.due(sources, now)}
        stamps = stamps_of(asked, STAMP_BUDGET_S, PUBLISHERS_BUDGET_S)

        plan = tick.plan(sources=stamps)
        waiting = {
            name: digest(stamp.fingerprint)[:16]
            for name, stamp in stamps.items()
            if any(task.action is Action.FETCH for task in plan.tasks(name))
        }
        before = tick.cursor.get("seen", {})
        silent = {name: before[name] for name in before if name in sources and name not in stamps}
        settled = {name for name, stamp in waiting.items() if before.get(name) == stamp}
        if "seen" not in tick.cursor:
            # At its first tick the sensor has nothing to compare with, but a file's times can show
            # that it was the same one interval ago.
            earlier = now - tick.watch.poll.total_seconds()
            settled = {name for name in waiting if (stamps[name].changed_at or now) < earlier}
        requests = tick.request("delivery", plan, settled)

        # Forgetting these sources' stamps pauses a feed that always changes, so that the layers
        # below it get built.
        done = (settled - tick.postponed).intersection(tick.watch.polling) | tick.busy
        # A source whose run was postponed must not wait a whole interval for its next turn.
        postponed = {*tick.cursor.get("postponed", ())} - stamps.keys() | tick.postponed
        tick.cursor["postponed"] = queue = sorted(postponed.intersection(tick.watch.polling))
        # A change is confirmed at the next tick, and forgotten once a run is asked for.
        again = (waiting.keys() - before.keys() - tick.busy).union(queue[:MOST_LAYERS])
        tick.cursor["looks"] = schedule.after(stamps, again, now)
        tick.cursor["seen"] = {n: seen for n, seen in (silent | waiting).items() if n not in done}
        return tick.result(requests)

    return sensor
