"""Whether a delivery costs more as a layer's history grows."""

import statistics
import time
from pathlib import Path

from spatial_assets.demo import town
from spatial_assets.pipeline.project import Project
from spatial_assets.pipeline.refresh import refresh

SAMPLE = 20


def time_deliveries(config: Path, source: Path, count: int) -> None:
    """The steps of a small source and of a layer below it, within one process."""
    project, stations, times = Project.open(config), town.stations(), []
    for day in range(count):
        town.deliver(stations.assign(day=day), source)
        began = time.perf_counter()
        for name in project.lineage.order:
            refresh(project, name)
        times.append(time.perf_counter() - began)
    print("\nA delivery of 120 points, and a layer built from it")
    for end in (2 * SAMPLE, count):
        print(
            f"  {f'after {end} versions':32}{statistics.median(times[end - SAMPLE : end]):7.3f} s"
        )
