"""Split work that is too much for one Dagster run into batches."""

import math
import os
from collections.abc import Sequence

from spatial_assets.planner.lineage import Lineage

# Before a run starts, Dagster records an event for every asset and check in it. For 50 layers that
# takes a few seconds, and for 2,000 it takes longer than Dagster waits for a run to start.
MOST_LAYERS = 50
# Each batch at work needs a core and 400 MB or more, and all write to the same SQLite files.
MOST_AT_ONCE = min(os.cpu_count() or 1, 4)


def within_limit(lineage: Lineage, names: set[str]) -> set[str]:
    """Return the assets to run now, so that no connected group of them is too large for a run.

    Of a larger group, such as a union and its 2,000 parts, only the assets that wait for nothing
    are returned. The others become due once those assets have run.
    """
    kept: set[str] = set()
    for component in lineage.components(names):
        if len(component.difference(lineage.own)) <= MOST_LAYERS:
            kept |= component
            continue
        for name in (name for name in lineage.order if name in component):
            before = component.intersection(lineage.direct_predecessors[name])
            # One of the user's assets may hand another its value in memory, so they stay together.
            follows_own = name in lineage.own and before <= kept.intersection(lineage.own)
            if not before or follows_own:
                kept.add(name)
    return kept


def batches_of(components: Sequence[set[str]]) -> list[set[str]]:
    """Pack groups of assets into batches of about equal size, and keep each group whole.

    >>> [len(batch) for batch in batches_of([{f"layer_{n}"} for n in range(110)])]
    [37, 37, 36]
    """
    total = sum(map(len, components))
    size = math.ceil(total / math.ceil(total / MOST_LAYERS))
    batches: list[set[str]] = []
    for component in components:
        if not batches or len(batches[-1]) + len(component) > size:
            batches.append(set())
        batches[-1] |= component
    return batches
