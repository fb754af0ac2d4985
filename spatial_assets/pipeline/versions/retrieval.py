"""Choose one of a layer's kept versions, and read it as a caller asks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from spatial_assets.geo.proj.interpretation import WGS84, horizontal
from spatial_assets.pipeline.project import Project
from spatial_assets.pipeline.step import LayerView, layer_view
from spatial_assets.pipeline.versions.extracts import extract_of
from spatial_assets.planner.states import frozen_assets, taint_of
from spatial_assets.resources.errors import ConfigError, FrozenLayerError
from spatial_assets.resources.formats.artifacts.extract import Box, Extract
from spatial_assets.resources.formats.core.features import GEOMETRY
from spatial_assets.resources.formats.geoparquet import geoparquet
from spatial_assets.resources.ledger.records import Records
from spatial_assets.resources.ledger.tables import Publication, Version
from spatial_assets.resources.storage.store import storage_failures
from spatial_assets.wording import listed

POLE = 90


@dataclass(frozen=True, kw_only=True)
class VersionRequest:
    """Which version of a layer a caller wants, and which part of it in which CRS."""

    version: str | None = None
    """A version's id, or the start of it. The default is the published version."""
    as_of: datetime | None = None
    """Asks for the version that was being served at this moment."""
    crs: str | None = None
    """The CRS that the caller has asked for, if any."""
    default_crs: str = WGS84
    box: Box | None = None
    """Keeps only the rows that meet this box, which is in `crs`."""
    columns: Sequence[str] | None = None
    """The attributes to keep, or None for all."""


@dataclass(frozen=True)
class Retrieval:
    """The version that a request chose, and its rows as they were asked for."""

    version: Version
    extract: Extract
    warning: str | None
    """A warning if the version is tainted. Only a caller who names such a version gets it."""


@contextmanager
def retrieved(project: Project, name: str, request: VersionRequest) -> Iterator[Retrieval]:
    """Give the version and the extract that a request asks for, without taking the layer's lock.

    The extract's files last only as long as the context does.
    """
    project.layer(name)
    crs = request.crs or request.default_crs
    if request.box and request.box[0] > request.box[2] and horizontal(crs).is_projected:
        raise ConfigError("bbox: give the least x, the least y, the greatest x and the greatest y.")
    if request.box and crs == WGS84 and (request.box[1] > POLE or request.box[3] < -POLE):
        raise ConfigError("bbox: these numbers cannot be degrees. Give their CRS as `crs`.")

    with storage_failures(name), layer_view(project, name) as view:
        version = view.with_report(_chosen(view, request))
        artifact = view.archive.artifact(version)
        columns = None if request.columns is None else _known(request.columns, artifact, name)
        extract = extract_of(view, version, artifact, crs)
        if (request.crs or request.box) and not extract.has_geometry:
            raise ConfigError(f"{name} is a table, so it has no CRS and no rows in a box.")
        state, warning = taint_of(version, view.ledger), None
        if state:
            warning = f"Version {version.version} of {name} is {state}. Do not rely on it."
        yield Retrieval(version, replace(extract, columns=columns, box=request.box), warning)


def _chosen(view: LayerView, request: VersionRequest) -> Version:
    """Return the version that a request means. A tainted version must be asked for by its id."""
    name, ledger = view.name, view.ledger
    if request.version is not None and request.as_of:
        raise ConfigError("Give a version or a time, and not both.")

    if request.version is None and request.as_of is None:
        if state := frozen_assets(view.lineage, ledger).get(name):
            raise FrozenLayerError(f"{name} is frozen ({state}). `spatial-assets status` says why.")
        if name not in ledger.served:
            raise ConfigError(f"{name} has not been published yet.")
        return ledger.served[name]

    version = kept_version(view, request.as_of or str(request.version))
    if request.as_of and (state := taint_of(version, ledger)):
        raise FrozenLayerError(
            f"At that time {name} served version {version.version}, which is {state}. To read it "
            "all the same, ask for that version by its id."
        )
    return version


def kept_version(view: LayerView, which: str | datetime) -> Version:
    """Return the version that has this id, or was served at this moment, unless it is pruned."""
    with view.project.ledger.read() as records:
        if isinstance(which, datetime):
            version = _served_at(records, view.name, which)
        else:
            version = records.version_named(view.name, which)
    if version.pruned:
        raise ConfigError(
            f"Version {version.version} of {version.layer} is no longer kept. `keep_versions` and "
            "`keep_for` in layers.yaml say which versions are kept."
        )
    return version


def _served_at(records: Records, name: str, moment: datetime) -> Version:
    """Return the version that a layer served at a moment, or raise `ConfigError` if it had none."""
    if published := records.latest(Publication, name, Publication.published_at <= moment):
        return records.version(name, published.version)

    problem = f"{name} had not been published by {moment:%Y-%m-%d %H:%M:%S} UTC."
    if later := records.history(Publication, name):
        problem += f" Its first version is from {later[-1].published_at:%Y-%m-%d %H:%M:%S} UTC."
    raise ConfigError(problem)


def _known(columns: Sequence[str], artifact: Path, name: str) -> list[str]:
    """Return the wanted attributes without repeats, and refuse any that the artifact lacks."""
    with geoparquet.read(artifact) as features:
        present = features.attributes.names
    wanted = [column for column in dict.fromkeys(columns) if column != GEOMETRY]
    if unknown := [column for column in wanted if column not in present]:
        raise ConfigError(
            f'This version of {name} has no column "{unknown[0]}". It has: {listed(present, 100)}.'
        )
    return wanted
