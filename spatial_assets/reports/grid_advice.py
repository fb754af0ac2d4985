"""Which datum grids a project's layers would gain by. Nothing is fetched here."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from spatial_assets.checks.core.report import Report
from spatial_assets.checks.core.verdicts import Verdict
from spatial_assets.geo.geometry.extent import Extent
from spatial_assets.geo.proj.grid_needs import GridNeed, could_need_grids, needs
from spatial_assets.geo.proj.interpretation import WGS84, Interpretation, is_known
from spatial_assets.pipeline.project import Project
from spatial_assets.resources.grids import keeping
from spatial_assets.resources.grids.lock_file import LOCK_IS_MISSING
from spatial_assets.resources.ledger.snapshot import LedgerSnapshot


class Route(NamedTuple):
    """A transformation that a layer takes, to be published or exported."""

    layer: str
    source: str
    target: str
    extent: Extent

    def needs(
        self, held: Collection[str] | None, unobtainable: Collection[str] = ()
    ) -> list[GridNeed]:
        """Return the grids that would improve this transformation.

        `held` names the grids at hand, and None means the grids that this machine has. No operation
        that needs an `unobtainable` grid is proposed.
        """
        return needs(self.source, self.target, self.extent, held, unobtainable)


class DeliveredArea(NamedTuple):
    """The CRS that a layer's geometry comes in, and the extent in degrees that it covers."""

    crs: str
    extent: Extent


def last_known_pins(project: Project, ledger: LedgerSnapshot) -> Mapping[str, str] | None:
    """Return the lock file's pins, or the ledger's if that file is lost, or else None."""
    if project.pins is not None:
        return project.pins
    return ledger.pins or None


def grid_problem(project: Project, ledger: LedgerSnapshot) -> str | None:
    """Return why a lost lock file or grid would stop the next delivery, or None if none would.

    The grids of an archive in a bucket are not looked at: that is left to the delivery's step.
    """
    if project.pins is None:
        return LOCK_IS_MISSING if ledger.pins else None
    if isinstance(project.store.archive, Path):
        for name, sha256 in project.pins.items():
            if not keeping.kept(name, sha256, project.store, project.store.work):
                return keeping.missing(name, project.store)
    return None


def grid_advice(project: Project, ledger: LedgerSnapshot, names: Collection[str]) -> dict[str, str]:
    """Return advice for each of these layers that a grid would help, by the layer's name."""
    found: dict[str, str] = {}
    held = last_known_pins(project, ledger)
    for route in routes_of(project, ledger, names, {}):
        if route.layer not in found and (wanted := route.needs(held)):
            found[route.layer] = " ".join(map(str, wanted))
    return found


def routes_of(
    project: Project,
    ledger: LedgerSnapshot,
    names: Collection[str],
    unpublished: Mapping[str, Report],
) -> list[Route]:
    """Return the transformations that these layers take, to be published or exported.

    The routes to WGS 84 come first, since their grids often serve for the other routes too.
    `unpublished` has the reports of layers that have no published version.
    """

    @cache
    def report_of(name: str) -> Report | None:
        if name not in ledger.served:
            return unpublished.get(name)
        with project.ledger.read() as records:
            return Report.from_dict(records.version(name, ledger.served[name].version).report)

    routes = []
    for name in (name for name in project.config.layers if name in names):
        served = ledger.served.get(name)
        crs = served.source_crs if served else None
        # Most layers are spared the reading of their report.
        is_modern = crs is not None and is_known(crs) and not could_need_grids(crs, WGS84)
        if project.layer(name).reprojects and not is_modern and (own := origin_of(report_of(name))):
            routes.append(Route(name, own.crs, WGS84, own.extent))
        for target in {export.crs for export in project.exports[name]} - {WGS84}:
            origins = _origins(project, name, report_of)
            routes += [Route(name, each.crs, target, each.extent) for each in origins]
    return sorted(routes, key=lambda route: route.target != WGS84)


def origin_of(report: Report | None) -> DeliveredArea | None:
    """Return the CRS and the extent that a report gives, or None if either is in doubt.

    For a CRS whose datum only a grid can place, the extent is the CRS's whole area of use.
    """
    if report is None:
        return None
    declared = report.declared_crs
    if report.verdict is Verdict.UNDECLARED and declared and is_known(declared):
        area = Interpretation(declared).area  # only a grid can place its datum
        return DeliveredArea(declared, area) if area else None
    if report.crs_failed or not (report.extent and report.crs and is_known(report.crs)):
        return None
    return DeliveredArea(report.crs, report.extent)


def _origins(
    project: Project, name: str, report_of: Callable[[str], Report | None]
) -> Iterator[DeliveredArea]:
    """Yield where a layer's geometry comes from: the layer itself, or its geometry's parents."""
    layer = project.layer(name)
    own = origin_of(report_of(name)) if layer.reprojects else None
    if own:
        yield own
    if own is None or own.crs == WGS84:
        tables = [n for n in layer.parents if (each := report_of(n)) and not each.has_geometry]
        for parent in layer.geometry_parents(tables):
            yield from _origins(project, parent, report_of)
