"""Reach the geometry of a version as it was delivered, through any layers made from it.

Reprojection rounds each vertex, so a vertex that lay on an adjacent shape's edge moves off it.
Layers that were delivered in one CRS are therefore compared in that CRS.

A source's version has its delivery's rows in their order, so a row is found by its position. A
derived layer may drop, repeat or reorder rows, and keeps no link to them, so there `RowFinder`
recognises a row by its published geometry. `Numbering` is for people, and gives the number that a
row had in the file before `where` left any out. Footprints and `diff` answer another question:
which row of the next delivery is the same feature.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spatial_assets.checks.core.declaration import same_crs
from spatial_assets.checks.core.report import Report
from spatial_assets.gate.validation import Validation
from spatial_assets.geo.footprint import from_marks
from spatial_assets.geo.geometry.arrays import Indices
from spatial_assets.geo.geometry.extent import distances_m
from spatial_assets.geo.geometry.wkb import Shapes
from spatial_assets.geo.proj.interpretation import WGS84, is_custom
from spatial_assets.pipeline.step import LayerView
from spatial_assets.pipeline.versions.rereading import copy_geometry, reread
from spatial_assets.resources.errors import DamagedError
from spatial_assets.resources.formats.artifacts import footprints
from spatial_assets.resources.formats.artifacts.delivered import DELIVERED, Delivered, concatenated
from spatial_assets.resources.formats.artifacts.row_keys import RowFinder, geometry_hashes
from spatial_assets.resources.ledger.tables import VERSION_FORMAT, Version

# Releases agree on where a row lies to far less than this.
SAME_ROW_M = 0.1


def in_common_crs(view: LayerView, versions: Sequence[Version]) -> list[Delivered] | None:
    """Return each version's geometry as delivered, in the order of `versions`.

    Return None unless all came in one CRS other than EPSG:4326, and every row can be traced back to
    its delivery.
    """
    origins = [_origins(view, version) for version in versions]
    files = {origin.key: origin for each in origins for origin in each}
    labels = {origin.source_crs or WGS84 for origin in files.values()}
    if WGS84 in labels or sum(not is_custom(label) for label in labels) > 1:
        return None

    delivered: dict[str, Delivered] = {}
    for key, origin in files.items():
        geometry = _own_geometry(view, origin)
        if geometry is None or any(not same_crs(d.crs, geometry.crs) for d in delivered.values()):
            return None
        delivered[key] = geometry

    found = []
    for version, own in zip(versions, origins, strict=True):
        geometry = concatenated([delivered[origin.key] for origin in own], view.new_folder())
        if own != [version] and (geometry := _rows_in(view, version, own, geometry)) is None:
            return None
        found.append(geometry)
    return found


def as_delivered(view: LayerView, version: Version) -> Delivered | None:
    """Return a version's geometry as delivered.

    Return None if it came in several CRSs or in EPSG:4326, or if a row cannot be traced back.
    """
    return next(iter(in_common_crs(view, [version]) or ()), None)


@dataclass(frozen=True)
class Origin:
    """The rows of a version that came with one delivery, and their geometry as delivered."""

    delivered: Delivered
    """The delivered geometry, with an entry for every row of the version."""
    only: Indices | None = None
    """The positions of the version's rows that came with this delivery, ascending. None is all."""

    @property
    def crs(self) -> str:
        """The CRS that these rows were delivered in."""
        return self.delivered.crs

    def __len__(self) -> int:
        return len(self.delivered if self.only is None else self.only)

    def rows_between(self, start: int, stop: int) -> Indices:
        """Return the positions of this origin's rows from `start` to just before `stop`."""
        if self.only is None:
            return np.arange(start, stop)
        first, last = np.searchsorted(self.only, [start, stop])
        return self.only[first:last]

    def sample(self, most: int) -> Shapes:
        """Return the delivered geometry of at most `most` rows, evenly spaced."""
        spaced = np.linspace(0, len(self) - 1, min(most, len(self))).astype(np.int64)
        return self.delivered.take(spaced if self.only is None else self.only[spaced])


def origins_by_row(view: LayerView, version: Version) -> list[Origin]:
    """Return a version's rows that came in another CRS than EPSG:4326, grouped by delivery.

    The other rows were delivered in EPSG:4326, or were changed there by a function or query.
    """
    versions = {each.key: each for each in _origins(view, version)}
    projected = [each for each in versions.values() if each.source_crs not in (None, WGS84)]
    if not (projected and version.features):
        return []
    if projected == [version]:
        return [Origin(_required(view, version))]

    ours, found = geometry_hashes(view.archive.artifact(version)), []
    left, places = np.ones(len(ours), bool), np.zeros(len(ours), np.int64)
    for origin in projected:
        rows, is_there = RowFinder.of([view.archive.artifact(origin)]).positions(ours)
        if len(only := np.flatnonzero(is_there & left)):
            left[only], places[only] = False, rows[only]
            found.append(Origin(Delivered(_required(view, origin).path, places), only))
    return found


def _required(view: LayerView, version: Version) -> Delivered:
    """Return a version's own geometry as delivered, or raise `DamagedError` if there is none."""
    if (delivered := _own_geometry(view, version)) is None:
        raise DamagedError(
            f"Version {version.version} of {version.layer} was made by an earlier release, and its "
            "geometry as delivered cannot be recovered. Until the layer has a new version, it is "
            "available only in EPSG:4326."
        )
    return delivered


def _origins(view: LayerView, version: Version) -> list[Version]:
    """Return the versions in which this version's geometry was reprojected to EPSG:4326.

    They are the version itself, or the ancestors from which it takes its geometry.
    """
    layer = view.project.config.layers.get(version.layer)
    if layer is None or version.source_crs != WGS84:
        return [version]
    with view.project.ledger.read() as records:
        inputs = {name: records.version(name, each) for name, each in version.inputs.items()}
    tables = [n for n, each in inputs.items() if not Report.from_dict(each.report).has_geometry]
    givers = [inputs[name] for name in layer.geometry_parents(tables) if name in inputs]
    return [origin for each in givers for origin in _origins(view, each)] or [version]


def _own_geometry(view: LayerView, version: Version) -> Delivered | None:
    """Return the geometry that a version had before its own reprojection.

    Return None for a version that an earlier release read in another way, or kept no geometry of.
    """
    if version.source_hash is None:
        if DELIVERED not in (version.checksums or ()):
            return None
        folder = view.archive.folder(version, [DELIVERED])
    elif view.archive.delivery(version.layer, version.source_hash):
        folder = copy_geometry(view, version) or _through_gate(view, version)
        if folder is None:
            return None
    else:
        folder = None

    if folder is None:
        raise DamagedError(
            f"The geometry of {version.layer} as it was delivered is lost from the archive, and "
            "an exact join or another CRS needs it. Deliver that layer again."
        )
    delivered = Delivered(folder / DELIVERED)
    return delivered if len(delivered) == version.features else None


def _through_gate(view: LayerView, version: Version) -> Path | None:
    """Put a version's delivery through the gate again, and return a folder with its geometry."""
    validation = reread(view, version, version.pins, keep_delivered=True)
    if validation is None or not (validation.folder / DELIVERED).exists():
        return None
    if version.stored_format < VERSION_FORMAT and not _has_same_order(view, version, validation):
        return None
    return validation.folder


def _rows_in(
    view: LayerView, version: Version, origins: Sequence[Version], whole: Delivered
) -> Delivered | None:
    """Return the version's rows within `whole`, which is the delivered geometry of its origins.

    A row is recognised by its published geometry, so return None if a function has changed any.
    """
    ours, *parts = (view.archive.artifact(each) for each in (version, *origins))
    rows, is_there = RowFinder.of(parts).positions(geometry_hashes(ours))
    return Delivered(whole.path, rows) if len(whole) and is_there.all() else None


def _has_same_order(view: LayerView, version: Version, again: Validation) -> bool:
    """Whether reading a delivery again gave its rows in the version's order.

    An earlier release may have read the same rows in another order, as it did from KML.
    """
    then = footprints.load(view.archive.folder(version, footprints.FILES), None).firsts
    now = footprints.load(again.folder, None).firsts
    if len(then) < len(now):
        return False
    return not (distances_m(from_marks(then[: len(now)]), from_marks(now)) > SAME_ROW_M).any()
