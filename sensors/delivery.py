"""The delivery sensor: a delivery that has stopped changing is materialized, with all below it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

import dagster as dg

from resources.digests import digest
from sensors.launching import Tick, Watch
from sensors.plan import is_new, sight

# Dagster gives a tick 60 s. A source that has not answered by now is asked again next time.
LOOK_BUDGET_S = 30


def delivery_sensor(
    watch: Callable[[], Watch], target: dg.AssetSelection, interval_s: int
) -> dg.SensorDefinition:
    @dg.sensor(
        name="delivery_sensor",
        asset_selection=target,
        minimum_interval_seconds=interval_s,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Materializes a new or changed delivery, and what lies below it.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        tick = Tick(context, watch())
        sources = {n: s for n, s in tick.watch.sources.items() if n in tick.lineage.parents}
        pool = ThreadPoolExecutor(8)
        looks = {pool.submit(sight, source): name for name, source in sources.items()}
        answered, _ = wait(looks, LOOK_BUDGET_S)
        pool.shutdown(wait=False, cancel_futures=True)

        before = tick.memory.get("seen", {})
        seen = dict(before)
        for look in answered:
            name = looks[look]
            if error := look.exception():
                context.log.warning("%s: %s", name, error)
            elif is_new(tick.standing, name, look.result()):
                seen[name] = digest(look.result().fingerprint)[:16]
            else:
                seen.pop(name, None)
        tick.memory["seen"] = seen = {name: mark for name, mark in seen.items() if name in sources}
        arrived = tick.standing.books.arrived
        settled = {
            name: repr((mark, arrived[name].seen_at if name in arrived else None))
            for name, mark in seen.items()
            if before.get(name) == mark
        }
        return tick.launch("delivery", settled)

    return sensor
