"""Tell the terminal how far the sensors have come with the first deliveries of a large project."""

import time
from contextlib import suppress

from spatial_assets.cli.shared.terminal import say
from spatial_assets.pipeline.project import Project
from spatial_assets.planner.batches import MOST_LAYERS
from spatial_assets.resources.errors import SpatialAssetsError

EVERY_S = 10


class FirstLoad:
    """Counts the published layers, if more layers are unpublished than one run takes."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._names = {*project.config.layers}
        self._said = self._count()
        self._is_large = len(self._names) - self._said > MOST_LAYERS
        self._next_look = 0.0

    def announce(self) -> None:
        """Say how much there is to do."""
        if self._is_large:
            say(
                f"{len(self._names) - self._said:,} layers are not published yet. The sensors "
                f"will take them in batches of up to {MOST_LAYERS}."
            )

    def report(self) -> None:
        """Say how many layers are published, if that has changed, at most once in `EVERY_S`."""
        is_under_way = self._is_large and self._said < len(self._names)
        if not is_under_way or time.monotonic() < self._next_look:
            return

        self._next_look = time.monotonic() + EVERY_S
        # Neither an outage of the ledger nor a closed terminal is a reason to stop Dagster.
        with suppress(SpatialAssetsError, OSError):
            if (count := self._count()) != self._said:
                self._said = count
                say(f"{count:,} of {len(self._names):,} layers are published.")

    def _count(self) -> int:
        with self._project.ledger.read() as records:
            return len(records.published_layers() & self._names)
