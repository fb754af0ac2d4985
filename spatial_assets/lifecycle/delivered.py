"""Reach the geometry of a version as it was delivered, through any layers made from it.

Reprojection rounds each vertex, so one that lay on a neighbour's edge no longer does. Layers that
were delivered in one CRS are therefore related in that CRS.
"""

from collections.abc import Sequence

import numpy as np

from checks.crs.declaration import same_crs
from checks.crs.interpretation import WGS84, horizontal
from resources.errors import DamagedError
from resources.formats.delivered import DELIVERED, Delivered, concatenated, without_round_trip
from resources.formats.row_keys import geometry_hashes
from resources.ledger.tables import Version
from spatial_assets.lifecycle.rereading import reread
from spatial_assets.lifecycle.step import Step


def in_common_crs(step: Step, versions: Sequence[Version]) -> list[Delivered] | None:
    """None if they have none, or if it is the one that they are published in."""
    origins = [_origins(step, version) for version in versions]
    files = {origin.key: origin for each in origins for origin in each}
    labels = {origin.source_crs or WGS84 for origin in files.values()}
    if WGS84 in labels or sum(not label.startswith("custom") for label in labels) > 1:
        return None
    delivered: dict[str, Delivered] = {}
    for key, origin in files.items():
        geometry = _as_delivered(step, origin)
        if geometry is None or any(not same_crs(d.crs, geometry.crs) for d in delivered.values()):
            return None
        delivered[key] = geometry
    found = []
    for version, own in zip(versions, origins, strict=True):
        geometry = concatenated([delivered[origin.key] for origin in own], step.new_folder())
        if own != [version] and (geometry := _rows_in(step, version, own, geometry)) is None:
            return None
        found.append(geometry)
    return found


def _origins(step: Step, version: Version) -> list[Version]:
    """The versions that its geometry was reprojected in."""
    layer = step.project.config.layers.get(version.layer)
    if layer is None or version.source_crs != WGS84:
        return [version]
    parents = layer.parents if layer.is_made_of_parts else layer.parents[:1]
    with step.project.ledger.read() as records:
        inputs = [records.version(n, version.inputs[n]) for n in parents if n in version.inputs]
    return [origin for each in inputs for origin in _origins(step, each)] or [version]


def _as_delivered(step: Step, version: Version) -> Delivered | None:
    """None for a version that an earlier release read in another way, or kept no geometry of."""
    if version.source_hash is None:
        if DELIVERED not in (version.checksums or ()):
            return None
        folder = step.archive.folder(version, [DELIVERED])
    elif step.archive.delivery(version.layer, version.source_hash):
        validation = reread(step, version, keep_delivered=True)
        if validation is None or not (validation.folder / DELIVERED).exists():
            return None
        folder = validation.folder
    else:
        folder = None
    if folder is None:
        raise DamagedError(
            f"The geometry of {version.layer} as it was delivered is lost from the archive, and "
            "an exact join needs it. Deliver that layer again."
        )
    delivered = Delivered(folder / DELIVERED)
    if len(delivered) != version.features:
        return None
    # A function is given EPSG:4326, so projecting its inputs back has rounded them.
    for name, input_version in version.inputs.items():
        with step.project.ledger.read() as records:
            given = records.version(name, input_version)
        found = in_common_crs(step, [given])
        is_projected = horizontal(delivered.crs).is_projected
        if found and is_projected and same_crs(found[0].crs, delivered.crs):
            delivered = without_round_trip(delivered, found[0], step.new_folder() / DELIVERED)
    return delivered


def _rows_in(
    step: Step, version: Version, origins: Sequence[Version], whole: Delivered
) -> Delivered | None:
    """A row is known by its published geometry. None if a function has changed any."""
    ours, *parts = (geometry_hashes(step.archive.artifact(each)) for each in (version, *origins))
    theirs = np.concatenate(parts)
    if not len(theirs):
        return None
    order = np.argsort(theirs)
    rows = order.take(np.searchsorted(theirs, ours, sorter=order), mode="clip")
    return Delivered(whole.path, rows) if np.array_equal(theirs[rows], ours) else None
