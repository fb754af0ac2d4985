"""Which datum grids a project's layers would gain by, and `grids`, which fetches and pins them."""

import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from checks.core.report import Report
from checks.core.wording import listed, metres
from checks.crs.grid_needs import applicable, could_need_grids, greatest_move_m, is_met, needs
from checks.crs.grids import Grids
from checks.crs.interpretation import WGS84, Interpretation, is_known, label
from checks.crs.verdicts import Verdict
from checks.geometry.extent import Extent
from resources.digests import checksum
from resources.errors import ServiceError
from resources.grids import fetching, keeping
from resources.grids.lock_file import LOCK_FILE, LOCK_IS_MISSING, write_pins
from resources.ledger.snapshot import LedgerSnapshot
from resources.sources.web.addresses import shown
from resources.store import storage_failures
from spatial_assets.project import Project


class Way(NamedTuple):
    """From one CRS to another, as some layer goes."""

    layer: str
    source: str
    target: str
    extent: Extent


def _pins(project: Project, ledger: LedgerSnapshot) -> Mapping[str, str] | None:
    """Where the lock file is lost, as the ledger last knew them."""
    return (ledger.pins or None) if project.pins is None else project.pins


def grid_trouble(project: Project, ledger: LedgerSnapshot) -> str | None:
    """What would stop the next delivery. An archive in a bucket is left to that."""
    if project.pins is None:
        return LOCK_IS_MISSING if ledger.pins else None
    if isinstance(project.store.archive, Path):
        for name, sha256 in project.pins.items():
            if not keeping.kept(name, sha256, project.store, project.store.work):
                return keeping.missing(name, project.store)
    return None


def grid_advice(project: Project, ledger: LedgerSnapshot, names: Collection[str]) -> dict[str, str]:
    """For those of these layers that a grid would help. Nothing is fetched."""
    found: dict[str, str] = {}
    held = _pins(project, ledger)
    for way in _ways(project, ledger, names, {}):
        if way.layer not in found and (wanted := needs(*way[1:], held=held)):
            found[way.layer] = " ".join(map(str, wanted))
    return found


def _ways(
    project: Project,
    ledger: LedgerSnapshot,
    names: Collection[str],
    unpublished: Mapping[str, Report],
) -> list[Way]:
    """Those to WGS 84 come first, since their grids often serve for the others too."""

    @cache
    def report_of(name: str) -> Report | None:
        if name not in ledger.served:
            return unpublished.get(name)
        with project.ledger.read() as records:
            return Report.from_dict(records.version(name, ledger.served[name].version).report)

    ways = []
    for name in (name for name in project.config.layers if name in names):
        served = ledger.served.get(name)
        crs = served.source_crs if served else None
        # Most layers are spared the reading of their report.
        if project.layer(name).reprojects and not (
            crs and is_known(crs) and not could_need_grids(crs, WGS84)
        ):
            ways += [Way(name, *place[:1], WGS84, place[1]) for place in _place(report_of(name))]
        for target in {export.crs for export in project.exports[name]} - {WGS84}:
            origins = _origins(project, name, report_of)
            ways += [Way(name, source, target, extent) for source, extent in origins]
    return sorted(ways, key=lambda way: way.target != WGS84)


def _place(report: Report | None) -> list[tuple[str, Extent]]:
    """Its CRS and extent, unless either is in doubt."""
    if (
        report
        and report.verdict is Verdict.UNDECLARED
        and is_known(report.declared_crs or "custom")
    ):
        area = Interpretation(str(report.declared_crs)).area  # only a grid can place its datum
        return [(str(report.declared_crs), area)] if area else []
    if (
        report is None
        or report.crs_failed
        or not (report.extent and is_known(report.crs or "custom"))
    ):
        return []
    return [(str(report.crs), report.extent)]


def _origins(
    project: Project, name: str, report_of: Callable[[str], Report | None]
) -> Iterator[tuple[str, Extent]]:
    layer = project.layer(name)
    own = _place(report_of(name)) if layer.reprojects else []
    yield from own
    if all(crs == WGS84 for crs, _ in own):
        for parent in layer.geometry_parents:
            yield from _origins(project, parent, report_of)


@dataclass
class Outcome:
    lines: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    has_new_pins: bool = False


def fetch_grids(project: Project) -> Outcome:
    """A pin is never dropped or changed, since that would move what is published."""
    with storage_failures(project.store.archive), tempfile.TemporaryDirectory() as scratch:
        ledger = project.ledger.snapshot(project.config.layers)
        before = _pins(project, ledger)
        fetcher = _Fetcher(project, Path(scratch), dict(before or {}))
        fetcher.restore_pinned()
        if fetcher.outcome.problems:
            return fetcher.outcome
        if before and project.pins is None:
            write_pins(project.root / LOCK_FILE, before, fetcher.scratch)
            fetcher.outcome.lines.append(f"Wrote {LOCK_FILE} again, as the ledger last knew it.")
            fetcher.project = project = project.current()
        ways = _ways(project, ledger, project.config.layers, fetcher.unpublished(ledger))
        for way in ways:
            fetcher.serve(way)
        fetcher.conclude(ways)
        return fetcher.outcome


@dataclass
class _Fetcher:
    project: Project
    scratch: Path
    pins: dict[str, str]
    outcome: Outcome = field(default_factory=Outcome)
    unobtainable: set[str] = field(default_factory=set)

    def _fetch(self, name: str) -> bool:
        if (path := fetching.download(name, self.scratch)) is None:
            self.unobtainable.add(name)
            return False
        sha256, size = checksum(path), path.stat().st_size
        if self.pins.setdefault(name, sha256) != sha256:
            self.outcome.problems.append(
                f"{shown(fetching.endpoint())} has another {name} than {LOCK_FILE} pins, so it was "
                "not kept. To take it all the same, delete its line there."
            )
            return True
        keeping.keep(path, sha256, self.project.store)
        self.outcome.lines.append(f"Fetched {name} ({size / 1e6:.1f} MB).")
        return True

    def restore_pinned(self) -> None:
        for name, sha256 in self.pins.items():
            is_kept = keeping.kept(name, sha256, self.project.store, self.scratch)
            if not (is_kept or self._fetch(name)):
                self.outcome.problems.append(
                    f"{shown(fetching.endpoint())} does not have {name}, which {LOCK_FILE} pins."
                )

    def unpublished(self, ledger: LedgerSnapshot) -> dict[str, Report]:
        """Their deliveries are read, and nothing is recorded."""
        from spatial_assets.rehearsal import rehearse

        names = [name for name in self.project.config.sources if name not in ledger.served]
        results = rehearse(self.project, names) if names else []
        self.outcome.lines += [
            f"{each.name}: passed over, as its CRS is not known yet. {each.message}"
            for each in results
            if not _place(each.report) and not each.passed
        ]
        return {each.name: each.report for each in results if each.report}

    def serve(self, way: Way) -> None:
        """With the next best operation, where the endpoint lacks a grid of the best."""
        while wanted := needs(*way[1:], held=self.pins, unobtainable=self.unobtainable):
            need = wanted[0]
            if all(map(self._fetch, need.grids)) and not is_met(need, self._gathered(self.pins)):
                raise ServiceError(
                    f"What {shown(fetching.endpoint())} gave as {' and '.join(need.grids)} does "
                    "not cover that grid's area. Nothing new was pinned."
                )
        for need in needs(*way[1:], held=self.pins):
            missing = " or ".join(need.grids)
            self.outcome.problems.append(
                f"{way.layer}: {shown(fetching.endpoint())} does not have {missing}."
            )

    def conclude(self, ways: list[Way]) -> None:
        project, lines = self.project, self.outcome.lines
        before = project.pins or {}
        if self.pins == before:
            if not self.outcome.problems:
                kept = f"{LOCK_FILE} pins {listed([*before])}, and the layers need no other."
                lines.append(kept if before else "The layers need no grid.")
            return
        old = None if project.pins is None else self._gathered(before)
        new = self._gathered(self.pins)
        for way in dict.fromkeys(ways):
            if applicable(*way[1:], self.pins).keys() - before.keys():
                move = metres(greatest_move_m(*way[1:], old, new))
                lines.append(
                    f"{way.layer}: in {label(way.target)}, positions move by up to {move}."
                )
        write_pins(project.root / LOCK_FILE, self.pins, self.scratch)
        self.outcome.has_new_pins = True

    def _gathered(self, pins: Mapping[str, str]) -> Grids:
        return keeping.gathered(pins, self.project.store, self.scratch)
