"""Make an extract of a version, in the CRS that it is asked for in.

Each row is transformed from its geometry as delivered. By way of the published EPSG:4326 it would
take two datum shifts, and the second need not undo the first.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from spatial_assets.checks.core.report import Report
from spatial_assets.gate.crs_change import Changed, CrsChange
from spatial_assets.gate.stream import map_in_order, slices
from spatial_assets.geo.geometry.arrays import Indices, Mask, Points, spread
from spatial_assets.geo.geometry.wkb import Shapes, type_name
from spatial_assets.geo.proj import area, datum
from spatial_assets.geo.proj.grids import using
from spatial_assets.geo.proj.heights import Heights
from spatial_assets.geo.proj.interpretation import WGS84, Interpretation, label
from spatial_assets.layers.base import FeatureLayer
from spatial_assets.pipeline.step import LayerView
from spatial_assets.pipeline.versions.delivered import Origin, origins_by_row
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.formats.artifacts.delivered import (
    DELIVERED,
    Delivered,
    DeliveredWriter,
)
from spatial_assets.resources.formats.artifacts.extract import Extract, GeometrySummary
from spatial_assets.resources.formats.core.features import GEOMETRY
from spatial_assets.resources.formats.geoparquet import geoparquet
from spatial_assets.resources.ledger.tables import Version
from spatial_assets.wording import counted, listed, metres


def extract_of(view: LayerView, version: Version, artifact: Path, crs: str) -> Extract:
    """Return a version's rows as people get them: in this CRS, with the layer's credit and order.

    The archive keeps the order of the delivery, on which row numbers and `delivered.py` rest.
    """
    config, extract = view.project.config, extract_in_crs(view, version, artifact, crs)
    layer = config.layers[version.layer]
    if isinstance(layer, FeatureLayer) and layer.order == "spatial" and extract.has_geometry:
        extract = replace(extract, sorting_folder=view.new_folder())
    return replace(extract, credit=config.credit(version.layer))


def extract_in_crs(view: LayerView, version: Version, artifact: Path, crs: str) -> Extract:
    """Return a version's rows in this CRS. `version` must have its report loaded.

    A table is given as it is, whatever the CRS.

    Raises:
        ConfigError: The CRS cannot hold the version.
    """
    report = Report.from_dict(version.report)
    if not report.has_geometry:
        return Extract(artifact, summary=GeometrySummary((), has_gaps=True))
    has_gaps = bool(report.tally.without_geometry)
    heights = Heights.parse(report.heights) if report.has_heights else None
    _require_same_heights(version.layer, report, crs)
    notes = []
    if heights and not Heights.of(crs):
        notes.append(f"Its heights came as {heights}, which only a CRS with heights can record.")
    if crs == WGS84:
        summary = GeometrySummary(report.geometry_types, has_gaps)
        return Extract(artifact, summary=summary, notes=notes, heights=heights)

    origins, path = origins_by_row(view, version), view.new_folder() / DELIVERED
    with using(view.pinned_grids), closing(DeliveredWriter(path, crs)) as writer:
        routes, account = _routes(origins, crs), _Account(version, crs)
        _require_within_reach(account, artifact, routes)
        with geoparquet.read(artifact, columns=()) as features:
            work = partial(_changed, routes, CrsChange(WGS84, crs))
            for changed in map_in_order(work, slices(features.batches)):
                account.add(changed)
                writer.write(changed.shapes.column())
        account.require_shifted()
        notes[:0] = [*_provenance(routes, version, report, crs), *account.notes()]

    summary = GeometrySummary(sorted(map(type_name, account.types - {0})), has_gaps)
    return Extract(artifact, crs, Delivered(path), summary=summary, notes=notes, heights=heights)


def _require_same_heights(layer: str, report: Report, crs: str) -> None:
    """Refuse a CRS whose height system differs from the height system of the layer's delivery."""
    asked, own = Heights.of(crs), Heights.parse(report.heights)
    if asked and report.has_heights and asked != own:
        known = f"has {own}" if own else "does not say what its heights are"
        raise ConfigError(
            f"The CRS that was asked for has {asked}, but {layer} {known}. Heights are never "
            f"transformed, so give the horizontal part alone, {label(crs)}."
        )


@dataclass(frozen=True)
class _Route:
    """The direct transformation for the rows of one origin, with sample points of those rows."""

    origin: Origin
    change: CrsChange
    probes: Points


def _routes(origins: Sequence[Origin], crs: str) -> list[_Route]:
    """Return a route for each origin that PROJ can shift directly to this CRS.

    Where PROJ knows no direct shift, the way through WGS 84 is the best that there is.
    """
    routes = []
    for origin in origins:
        sample = origin.sample(datum.PROBES)
        probes, change = spread(sample.points(), datum.PROBES), CrsChange(origin.crs, crs)
        if not (probes.size and change.unshifted(probes).all()):
            routes.append(_Route(origin, change, probes))
    return routes


def _changed(
    routes: Sequence[_Route], otherwise: CrsChange, batch: pa.RecordBatch, first_row: int
) -> Changed:
    """Transform one batch to the target CRS, each row by the route of its origin.

    A row with no route, or a row that is torn on the way, goes from its published geometry.
    """
    count, parts = len(batch), list[tuple[Indices, Changed]]()
    left = np.ones(count, bool)
    for route in routes:
        if len(rows := route.origin.rows_between(first_row, first_row + count)):
            changed = route.change.apply(route.origin.delivered.take(rows))
            left[rows - first_row] = changed.lost
            parts.append((rows - first_row, changed))
    if len(rows := np.flatnonzero(left)):
        parts.append((rows, otherwise.apply(Shapes.scan(batch[GEOMETRY].take(rows)))))
    if len(parts) == 1:
        return parts[0][1]

    order, start = np.empty(count, np.int64), 0
    for rows, _ in parts:  # for a row that is in two parts, the later part wins
        order[rows], start = start + np.arange(len(rows)), start + len(rows)
    shapes, *masks = zip(*(changed for _, changed in parts), strict=True)
    wkb = pa.concat_arrays([each.column().cast(pa.large_binary()) for each in shapes])
    return Changed(Shapes.scan(wkb.take(order)), *(np.concatenate(m)[order] for m in masks))


@dataclass
class _Account:
    """Counts what a transformation did to the rows, and refuses a CRS that cannot hold them."""

    version: Version
    crs: str
    types: set[int] = field(default_factory=set)
    counts: Counter[str] = field(default_factory=Counter)

    def add(self, changed: Changed) -> None:
        """Count a transformed batch, and refuse the CRS if the batch has lost a row."""
        self.refuse(
            changed.lost, self.counts["rows"], "has no place in that CRS, or lies across its edge"
        )
        self.types.update(np.unique(changed.shapes.types).tolist())
        self.counts.update(
            rows=len(changed.shapes),
            shifted=int(changed.shifted.sum()),
            made_valid=int(changed.made_valid.sum()),
            unshifted=int(changed.unshifted.sum()),
            nearest=int(changed.nearest.sum()),
        )

    def refuse(self, rows: Mask, first_row: int, fault: str) -> None:
        """Raise a `ConfigError` that names the first of these rows, if there are any."""
        if rows.any():
            raise self._refusal(f"row {first_row + int(rows.argmax()) + 1:,} {fault}")

    def require_shifted(self) -> None:
        """Refuse the CRS if rows needed a datum shift, and none lay in the area of a shift."""
        if (self.counts["unshifted"] or self.counts["nearest"]) and not self.counts["shifted"]:
            raise self._refusal(
                "PROJ knows no shift to its datum there, so positions could be wrong by hundreds "
                "of metres"
            )

    def _refusal(self, fault: str) -> ConfigError:
        name = self.version.layer
        return ConfigError(f"{label(self.crs)} cannot hold {name}: {fault}. Choose another CRS.")

    def notes(self) -> Iterator[str]:
        """Yield sentences on the rows that were made valid, or lay beyond every datum shift."""
        if count := self.counts["made_valid"]:
            yield f"{counted(count)} had to be made valid in {label(self.crs)}."
        if count := self.counts["nearest"]:
            yield (
                f"{counted(count)} reached beyond the area of every datum shift, and took the "
                "nearest shift."
            )
        if count := self.counts["unshifted"]:
            yield (
                f"{counted(count)} reached beyond the area of every datum shift, and there "
                "may be hundreds of metres off."
            )


def _require_within_reach(account: _Account, artifact: Path, routes: Sequence[_Route]) -> None:
    """Refuse a CRS if a row lies so far from its area of use that nobody would use it there.

    The distance is the gate's own. Rows that were delivered in that CRS are exempt.
    """
    target, first_row = Interpretation(account.crs), 0
    limit_m, kept = area.far_m(target), [r.origin for r in routes if r.change.keeps_numbers]
    for bounds in geoparquet.read_bounds(artifact):
        far, count = area.area_gaps_m(target, bounds) > limit_m, bounds.shape[1]
        for origin in kept:
            far[origin.rows_between(first_row, first_row + count) - first_row] = False
        account.refuse(far, first_row, f"lies over {metres(limit_m)} from where that CRS is used")
        first_row += count


def _provenance(
    routes: Sequence[_Route], version: Version, report: Report, crs: str
) -> Iterator[str]:
    """Yield a sentence on the CRSs that the rows were transformed from, and how accurately."""
    ways = [(route.change, route.probes) for route in routes if not route.change.keeps_numbers]
    routed = sum(len(route.origin) for route in routes)
    if routed < version.features - report.tally.without_geometry and report.extent:
        ways.append((CrsChange(WGS84, crs), report.extent.centre))
    if ways:
        sources = listed([*dict.fromkeys(label(change.source) for change, _ in ways)])
        stated = [change.accuracy_m(probes) for change, probes in ways]
        worst = max(filter(None, stated), default=None)
        yield f"Transformed from {sources}" + (f", good to {worst:g} m." if worst else ".")
