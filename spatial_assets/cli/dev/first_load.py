"""Tell the terminal how far the sensors have come with the first deliveries of a large project."""

import time
from contextlib import suppress
from typing import NamedTuple

from spatial_assets.cli.shared.terminal import say
from spatial_assets.pipeline.project import Project
from spatial_assets.planner.batches import MOST_LAYERS
from spatial_assets.resources.errors import SpatialAssetsError
from spatial_assets.wording import counted

EVERY_S = 10


class _Counts(NamedTuple):
    published: int
    held_up: int
    """The unpublished layers that have an open incident, or lie below such a layer."""


class FirstLoad:
    """Counts the published layers, if more layers are to be published than one run takes."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._names = {*project.config.layers}
        self._said = self._count()
        self._is_large = self._remaining > MOST_LAYERS
        self._next_look = 0.0

    @property
    def _remaining(self) -> int:
        return len(self._names) - sum(self._said)

    def announce(self) -> None:
        """Say how much there is to do."""
        if self._is_large:
            say(
                f"{self._remaining:,} layers are not published yet. The sensors "
                f"will take them in batches of up to {MOST_LAYERS}."
            )

    def report(self) -> None:
        """Say how many layers are published, if that has changed, at most once in `EVERY_S`."""
        if not (self._is_large and self._remaining) or time.monotonic() < self._next_look:
            return

        self._next_look = time.monotonic() + EVERY_S
        # Neither an outage of the ledger nor a closed terminal is a reason to stop Dagster.
        with suppress(SpatialAssetsError, OSError):
            if (counts := self._count()) != self._said:
                self._said = counts
                say(self._sentences())

    def _sentences(self) -> str:
        published, held_up = self._said
        sentences = [f"{published:,} of {len(self._names):,} layers are published."]
        if not self._remaining:
            sentences.insert(0, "The first load is over.")
        if held_up:
            layers = counted(held_up, "layer")
            sentences.append(f"`spatial-assets status` says what holds up {layers}.")
        return " ".join(sentences)

    def _count(self) -> _Counts:
        with self._project.ledger.read() as records:
            published = records.published_layers() & self._names
            stopped = {incident.layer for incident in records.open_incidents()}

        lineage, held_up = self._project.lineage, set[str]()
        for name in (name for name in lineage.order if name not in published):
            lacking = [parent in held_up for parent in lineage.parents[name]]
            if name in stopped or (all(lacking) if name in lineage.partial else any(lacking)):
                held_up.add(name)
        return _Counts(len(published), len(held_up))
