"""`grids`: fetch the datum grids that a project's layers need, and pin them."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from spatial_assets.checks.core.report import Report
from spatial_assets.cli.check.rehearsal import rehearse
from spatial_assets.geo.proj.grid_needs import applicable, greatest_move_m, is_met
from spatial_assets.geo.proj.grids import Grids
from spatial_assets.geo.proj.interpretation import label
from spatial_assets.pipeline.project import Project
from spatial_assets.reports.grid_advice import Route, last_known_pins, origin_of, routes_of
from spatial_assets.resources.errors import ServiceError
from spatial_assets.resources.grids import fetching, keeping
from spatial_assets.resources.grids.lock_file import LOCK_FILE, write_pins
from spatial_assets.resources.ledger.snapshot import LedgerSnapshot
from spatial_assets.resources.sources.web.addresses import shown
from spatial_assets.resources.storage.digests import checksum
from spatial_assets.resources.storage.store import storage_failures
from spatial_assets.wording import listed, metres


@dataclass
class Fetched:
    """The outcome of `grids`: the lines to print, any problems, and whether grids were pinned."""

    lines: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    has_new_pins: bool = False


def fetch_grids(project: Project) -> Fetched:
    """Fetch the datum grids that the layers need into the archive, and pin them in grids.lock.

    A pin is never dropped or changed, since that would move what is published.
    """
    with storage_failures(project.store.archive), tempfile.TemporaryDirectory() as scratch:
        ledger = project.ledger.snapshot(project.config.layers)
        before = last_known_pins(project, ledger)
        fetcher = _Fetcher(project, Path(scratch), dict(before or {}))
        fetcher.restore_pinned()
        if fetcher.outcome.problems:
            return fetcher.outcome

        if before and project.pins is None:
            write_pins(project.root / LOCK_FILE, before, fetcher.scratch)
            fetcher.outcome.lines.append(f"Wrote {LOCK_FILE} again, as the ledger last knew it.")
            fetcher.project = project = project.current()

        routes = routes_of(project, ledger, project.config.layers, fetcher.unpublished(ledger))
        for route in routes:
            fetcher.fetch_for(route)
        fetcher.pin(routes)
        return fetcher.outcome


@dataclass
class _Fetcher:
    """One run of `grids`, with the pins and the outcome so far."""

    project: Project
    scratch: Path
    pins: dict[str, str]
    outcome: Fetched = field(default_factory=Fetched)
    unobtainable: set[str] = field(default_factory=set)

    def _fetch(self, name: str) -> bool:
        """Download a grid, and return whether the endpoint has it.

        The grid is kept in the archive unless it differs from its pin.
        """
        if (path := fetching.download(name, self.scratch)) is None:
            self.unobtainable.add(name)
            return False
        sha256, size = checksum(path), path.stat().st_size
        if self.pins.setdefault(name, sha256) != sha256:
            self.outcome.problems.append(
                f"The {name} at {shown(fetching.endpoint())} differs from the grid that "
                f"{LOCK_FILE} pins, so it was not kept. To use the new grid, delete its line in "
                f"{LOCK_FILE}."
            )
            return True
        keeping.keep(path, sha256, self.project.store)
        self.outcome.lines.append(f"Fetched {name} ({size / 1e6:.1f} MB).")
        return True

    def restore_pinned(self) -> None:
        """Fetch again each pinned grid that the archive lacks."""
        for name, sha256 in self.pins.items():
            is_kept = keeping.kept(name, sha256, self.project.store, self.scratch)
            if not (is_kept or self._fetch(name)):
                self.outcome.problems.append(
                    f"{shown(fetching.endpoint())} does not have {name}, which {LOCK_FILE} pins."
                )

    def unpublished(self, ledger: LedgerSnapshot) -> dict[str, Report]:
        """Return reports on the sources that have no published version yet.

        Their deliveries are read, and nothing is recorded.
        """
        names = [name for name in self.project.source_layers if name not in ledger.served]
        previews = rehearse(self.project, names, builds=False) if names else []
        results = [preview.result for preview in previews if preview.result.name in names]
        self.outcome.lines += [
            f"{each.name}: passed over, as its CRS is not known yet. {each.message}"
            for each in results
            if origin_of(each.report) is None and not each.passed
        ]
        return {each.name: each.report for each in results if each.report}

    def fetch_for(self, route: Route) -> None:
        """Fetch the grids that a route needs.

        Where the endpoint lacks a grid of the best operation, fetch those of the next best.
        """
        while wanted := route.needs(self.pins, self.unobtainable):
            need = wanted[0]
            if all(map(self._fetch, need.grids)) and not is_met(need, self._gathered(self.pins)):
                raise ServiceError(
                    f"What {shown(fetching.endpoint())} gave as {' and '.join(need.grids)} does "
                    "not cover that grid's area. Nothing new was pinned."
                )

        for need in route.needs(self.pins):
            missing = " or ".join(need.grids)
            self.outcome.problems.append(
                f"{route.layer}: {shown(fetching.endpoint())} does not have {missing}."
            )

    def pin(self, routes: list[Route]) -> None:
        """Write any new pins to grids.lock, and say how far the new grids move each layer."""
        project, lines = self.project, self.outcome.lines
        before = project.pins or {}
        if self.pins == before:
            if not self.outcome.problems:
                kept = f"{LOCK_FILE} pins {listed([*before])}, and the layers need no other grid."
                lines.append(kept if before else "The layers need no grid.")
            return

        old = None if project.pins is None else self._gathered(before)
        new = self._gathered(self.pins)
        for layer, source, target, extent in dict.fromkeys(routes):
            if applicable(source, target, extent, self.pins).keys() - before.keys():
                move = metres(greatest_move_m(source, target, extent, old, new))
                lines.append(f"{layer}: in {label(target)}, positions move by up to {move}.")
        write_pins(project.root / LOCK_FILE, self.pins, self.scratch)
        self.outcome.has_new_pins = True

    def _gathered(self, pins: Mapping[str, str]) -> Grids:
        return keeping.gathered(pins, self.project.store, self.scratch)
