"""Find the project's other sources that a first delivery is compared with."""

import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

import numpy as np

from spatial_assets.checks.core.neighbour import Neighbour
from spatial_assets.checks.core.report import Report
from spatial_assets.pipeline.step import LayerView, locked_step
from spatial_assets.pipeline.validating.intake import fetch
from spatial_assets.pipeline.validating.previews import preview
from spatial_assets.resources.errors import SpatialAssetsError
from spatial_assets.resources.formats.artifacts import footprints
from spatial_assets.resources.ledger.locks import BusyError
from spatial_assets.resources.ledger.snapshot import LedgerSnapshot
from spatial_assets.resources.ledger.tables import Version
from spatial_assets.resources.publishing.receipts import require_ours
from spatial_assets.resources.sources.base import NO_ANSWER, UNREACHABLE

POLL_S = 0.1


class Neighbourhood:
    """The other sources that a first delivery is compared with, since it has no baseline."""

    def __init__(self, view: LayerView) -> None:
        self._view, self._names = view, view.project.lineage.neighbours_of(view.name)

    @cached_property
    def ledger(self) -> LedgerSnapshot:
        """A snapshot of the ledger for the neighbours.

        It waits until the other sources of the same run have been fetched. Otherwise the first
        source of a run would have no neighbours.
        """
        ledger = self._view.project.ledger.snapshot(self._names)
        awaited = [
            n for n in self._names if n in self._view.companions and _is_unfetched(ledger, n)
        ]
        for name in awaited:
            self._await_arrival(name)
        return self._view.project.ledger.snapshot(self._names) if awaited else ledger

    def layers(self) -> list[Neighbour]:
        """Return where each neighbour lies, by its published version, preview or `extent`.

        They are read on the first call, which may fetch the other sources of the run.
        """
        return self._layers

    @cached_property
    def _layers(self) -> list[Neighbour]:
        return [*self._found()]

    def _found(self) -> Iterator[Neighbour]:
        view, ledger = self._view, self.ledger
        for name in self._names:
            served, arrival, found = ledger.served.get(name), ledger.arrived.get(name), None
            # Whatever is wrong with another layer is for its own step to report.
            with suppress(Exception):
                if served and not ledger.is_tainted(served):
                    found = self._published(served)
                elif arrival and not (served and served.source_hash == arrival.source_hash):
                    found = preview(view, arrival)
            if found:
                yield found
            elif extent := view.project.source_layers[name].extent:
                yield Neighbour(name, extent, np.empty(0, np.uint64), np.empty(0, object))

    def _published(self, served: Version) -> Neighbour | None:
        """Return a published version as a neighbour, or None if it has no footprint or extent."""
        version = self._view.with_report(served)
        report = Report.from_dict(version.report)
        has_vertices = footprints.VERTICES in (version.checksums or ())
        names = footprints.SKETCH, footprints.VERTICES if has_vertices else footprints.FIRSTS
        folder = self._view.archive.folder(version, names)
        if folder is None or report.extent is None:
            return None
        vertices, sketch = footprints.vertices_in(folder), footprints.sketch_in(folder)
        return Neighbour(version.layer, report.extent, vertices, sketch, report.crs)

    def _answers(self, name: str) -> bool:
        """Whether a source's publisher answers.

        A publisher that is down or busy must not keep this layer waiting.
        """
        source = self._view.project.live_sources.get(name)
        if source is None:
            return False
        if source.publisher_host is None:
            return True
        return source.stamp_or_failure().fingerprint not in (NO_ANSWER, UNREACHABLE)

    def _await_arrival(self, name: str) -> None:
        """Fetch a neighbour's delivery, or wait while the neighbour's own step does so.

        That step fetches before it waits for any other, so the two cannot block each other.
        """
        project = self._view.project
        while _is_unfetched(project.ledger.snapshot([name]), name):
            try:
                with suppress(SpatialAssetsError), locked_step(project, name, wait=False) as other:
                    with other.write() as records:
                        crashes = records.progress(name).attempts
                    if not crashes and _is_unfetched(other.ledger, name) and self._answers(name):
                        require_ours(project.store, project.ledger, project.exports[name], ())
                        fetch(other)
                return
            except BusyError:
                time.sleep(POLL_S)


def _is_unfetched(ledger: LedgerSnapshot, name: str) -> bool:
    """Whether a source has no arrival yet, and no attempt to fetch it has failed."""
    progress = ledger.progress.get(name)
    return name not in ledger.arrived and not (progress and progress.fetch_failed)
