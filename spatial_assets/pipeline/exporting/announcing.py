"""Tell those who read the files and tables directly what they hold, and whether to use it.

This takes no layer's lock, so readers learn of a recall at once. Each writer reads the ledger only
once it has the catalog's own lock, so the last to write has the latest word.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from typing import Self

import numpy as np
from sqlalchemy.exc import NoResultFound

from spatial_assets.checks.core.report import Report
from spatial_assets.gate.collecting import ARTIFACT
from spatial_assets.geo.geometry.extent import Extent
from spatial_assets.geo.proj.catalogue import WEB_MERCATOR
from spatial_assets.geo.proj.interpretation import WGS84
from spatial_assets.pipeline.project import Project
from spatial_assets.planner.states import FROZEN_BECAUSE, State, frozen_assets, taint_of
from spatial_assets.resources.errors import SpatialAssetsError
from spatial_assets.resources.exports.base import Export, ExportSettings
from spatial_assets.resources.exports.files import FileExport
from spatial_assets.resources.exports.registry import EXPORTS
from spatial_assets.resources.ledger.snapshot import LedgerSnapshot
from spatial_assets.resources.ledger.tables import Version
from spatial_assets.resources.publishing.catalog import Edition, StacAsset, item, write_catalog
from spatial_assets.resources.storage.digests import checksum
from spatial_assets.resources.storage.store import storage_failures


def announce(project: Project, name: str, *, below: bool) -> None:
    """Update the catalog and the tables' comments for a layer.

    With `below`, also update them for its descendants, which a recall of the layer reaches.
    """
    names = {name, *(project.lineage.below([name]) if below else ())}
    try:
        update_catalog(project, names)
    finally:  # under another lock, so that no database holds the catalog up
        update_tables(project, names)


def _services(project: Project, name: str) -> Iterator[Export]:
    """Yield an export of each configured kind that is not a file, such as PostGIS.

    Any target of that kind can be reached through it.
    """
    for kind in EXPORTS.values():
        if kind.url_key and (url := getattr(project.config, kind.url_key)):
            yield kind(name, project.store, ExportSettings(url), project.ledger)


def abandon(project: Project, name: str, target: str) -> None:
    """Mark a table that the layer once wrote, to say that no recall will reach it any more.

    A target that is a file is ignored.
    """
    for service in _services(project, name):
        service.abandon(target)


def abandon_removed_layers(project: Project) -> None:
    """Mark the tables of the layers that have left layers.yaml as abandoned.

    Their files have left the catalog, and are for their owner to delete.
    """
    with project.ledger.read() as records:
        removed = records.exports(without=project.config.layers)
    for name, written in removed.items():
        for target in (t for t in written if not project.store.file_of(t)):
            # A failure is no fault of the layer whose step this is, and the next step tries again.
            with suppress(SpatialAssetsError):
                abandon(project, name, target)
                with project.ledger.write() as records:
                    progress = records.progress(name)
                    progress.exports = {t: e for t, e in progress.exports.items() if t != target}


@dataclass(frozen=True)
class Editions:
    """A snapshot of the ledger, from which versions are described to their readers."""

    project: Project
    ledger: LedgerSnapshot
    frozen: Mapping[str, State]

    @classmethod
    def now(cls, project: Project, names: Collection[str]) -> Self:
        """Read the ledger as it is now, for these layers and their ancestors."""
        ledger = project.ledger.snapshot({*names, *project.lineage.above(names)})
        return cls(project, ledger, frozen_assets(project.lineage, ledger))

    def line(self, layer: str, version: str, crs: str) -> str:
        """Return the comment for a table that holds this version in this CRS."""
        try:
            line = self.of(layer, version).line(crs)
        except NoResultFound:  # the ledger was restored from a backup
            return f"DO NOT USE. It is not in the ledger. version: {version}; deprecated: true"
        served = self.ledger.served[layer].version
        return line if served == version else f"{line}; not yet exported: version {served}"

    def of(self, layer: str, version_id: str) -> Edition:
        """Return a version as the catalog describes it, with a warning if it must not be used."""
        with self.project.ledger.read() as records:
            version = records.version(layer, version_id)
            report, is_tiles = Report.from_dict(version.report), version.file_name != ARTIFACT
            tiled = [records.version(*each) for each in version.inputs.items() if is_tiles]

        state = taint_of(version, self.ledger) or self.frozen.get(layer)
        return Edition(
            layer=layer,
            version=version.version,
            created_at=version.created_at,
            features=version.features,
            extent=_around(tiled) if is_tiles else report.extent,
            columns=None if is_tiles else report.columns,
            geometry_types=report.geometry_types if report.has_geometry else None,
            delivered_crs=version.source_crs if version.source_hash else None,
            inputs=version.inputs,
            credit=self.project.config.credit(layer),
            warning=FROZEN_BECAUSE[state] if state else None,
        )


def _around(versions: list[Version]) -> Extent | None:
    """Return the extent that covers all of these versions."""
    extents = filter(None, (Report.from_dict(each.report).extent for each in versions))
    return Extent.around(np.hstack([np.empty((4, 0)), *(each.as_bounds() for each in extents)]))


def update_catalog(project: Project, names: set[str]) -> None:
    """Rewrite the catalog's items for these layers, under the catalog's own lock."""
    with project.ledger.lock(".catalog") as confirm, storage_failures(project.store.published):
        editions, items = Editions.now(project, names), {}
        for name in names & editions.ledger.served.keys():
            assets = [*_assets(editions, name)]
            # Until a rollback has reached the files, the item describes the version that they hold.
            main = [each for each in assets if each.file == project.main_file(name)]
            served = editions.ledger.served[name].version
            edition = main[0].edition if main else editions.of(name, served)
            items[name] = item(edition, project.layer(name).description, assets)
        if items:
            with project.ledger.read() as records:
                known = records.layers()
            write_catalog(project.store, items, [*project.config.layers], known, confirm)


def _assets(editions: Editions, name: str) -> Iterator[StacAsset]:
    """Yield a catalog asset for each of the layer's files that is still as it was written."""
    project, progress = editions.project, editions.ledger.progress[name]
    kinds = [project.layer(name).export_kinds[0], *EXPORTS.values()]
    # Go by the ledger, since a file that layers.yaml has dropped stays until the layer's next step.
    possible = (kind(name, project.store, ExportSettings(), project.ledger) for kind in kinds)
    files = [e for e in possible if isinstance(e, FileExport) and e.target in progress.exports]

    edition_of = cache(partial(editions.of, name))
    for export, stamp in zip(files, FileExport.stamps(files) if files else (), strict=True):
        written = progress.exports[export.target]
        if progress.holds(export.target, written["version"], stamp):
            path, edition = project.store.published / export.file, edition_of(written["version"])
            # Earlier releases recorded only the version and the stamp.
            yield StacAsset(
                export.file,
                export.media_type,
                edition,
                WEB_MERCATOR if edition.columns is None else written.get("crs", WGS84),
                written.get("checksum") or checksum(project.store.published / export.file),
                path.stat().st_size,
                written.get("renamed", {}),
                written.get("notes", []),
            )


def update_tables(project: Project, names: set[str]) -> None:
    """Bring the comments and owners of these layers' tables up to date.

    That includes a table which layers.yaml has stopped asking for since its layer's last step.
    """
    if not project.config.postgis:
        return

    errors = []
    with project.ledger.lock(".tables"):
        editions = Editions.now(project, names)
        for name in sorted(names & editions.ledger.served.keys()):
            crs = {each.target: each.crs for each in project.exports[name]}
            written = editions.ledger.progress[name].exports
            crs |= {target: entry.get("crs", WGS84) for target, entry in written.items()}
            for service, target in product(_services(project, name), crs):
                try:
                    service.announce(partial(editions.line, name, crs=crs[target]), target)
                except SpatialAssetsError as error:
                    errors.append(error)
    if errors:
        raise errors[0]
