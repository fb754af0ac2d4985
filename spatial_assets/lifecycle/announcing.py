"""Tell those who read the files and tables directly what they hold, and whether to use it.

This takes no layer's lock, so a recall is told at once. Each writer reads the ledger only once it
has the catalog's own lock, so the last to write has the latest word.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import PurePosixPath
from typing import Any, Self

import numpy as np
from sqlalchemy.exc import NoResultFound

from checks.core.report import Report
from checks.crs.catalogue import WEB_MERCATOR
from checks.crs.interpretation import WGS84
from checks.geometry.extent import Extent
from resources.catalog import Asset, Edition, item, write_catalog
from resources.errors import SpatialAssetsError
from resources.exports.base import ExportSettings
from resources.exports.files import FileExport
from resources.exports.registry import EXPORTS
from resources.ledger.snapshot import LedgerSnapshot
from resources.ledger.tables import Version
from resources.store import storage_failures
from sensors.states import FROZEN_BECAUSE, State, frozen_assets, taint_of
from spatial_assets.gate.collecting import ARTIFACT
from spatial_assets.project import Project


def announce(project: Project, name: str, *, below: bool) -> None:
    """For this layer, and with `below` for all that a recall of it reaches."""
    names = {name, *(project.lineage.below([name]) if below else ())}
    errors = []
    # The files come first and have their own lock, so that no database holds them up.
    for lock, tell in ((".catalog", _in_catalog), (".tables", _in_tables)):
        try:
            tell(project, names, lock)
        except SpatialAssetsError as error:
            errors.append(error)
    if errors:
        raise errors[0]


def abandon(project: Project, name: str, target: str) -> None:
    """Say in a table that a layer once wrote that no recall will reach it any more."""
    for kind in EXPORTS.values():
        if kind.url_key and (url := getattr(project.config, kind.url_key)):
            kind(name, project.store, ExportSettings(url)).abandon(target)


def abandon_removed_layers(project: Project) -> None:
    """Their tables. Their files have left the catalog, and are for their owner to delete."""
    with project.ledger.read() as records:
        removed = records.exports(without=project.config.layers)
    for name, written in removed.items():
        for target in (t for t in written if t != project.store.target(PurePosixPath(t).name)):
            # That is no fault of the layer whose step this is, and the next step tries again.
            with suppress(SpatialAssetsError):
                abandon(project, name, target)
                with project.ledger.write() as records:
                    progress = records.progress(name)
                    progress.exports = {t: e for t, e in progress.exports.items() if t != target}


@dataclass(frozen=True)
class Editions:
    project: Project
    ledger: LedgerSnapshot
    frozen: Mapping[str, State]

    @classmethod
    def now(cls, project: Project, names: Collection[str]) -> Self:
        ledger = project.ledger.snapshot({*names, *project.lineage.above(names)})
        return cls(project, ledger, frozen_assets(project.lineage, ledger))

    def line(self, layer: str, version: str, crs: str) -> str:
        try:
            return self.of(layer, version).line(crs)
        except NoResultFound:  # the ledger was restored from a backup
            return f"DO NOT USE. It is not in the ledger. version: {version}; deprecated: true"

    def of(self, layer: str, version_id: str) -> Edition:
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
            geometry_types=report.geometry_types,
            delivered_crs=version.source_crs if version.source_hash else None,
            inputs=version.inputs,
            warning=FROZEN_BECAUSE[state] if state else None,
        )


def _around(versions: list[Version]) -> Extent | None:
    extents = filter(None, (Report.from_dict(each.report).extent for each in versions))
    return Extent.around(np.hstack([np.empty((4, 0)), *(each.as_bounds() for each in extents)]))


def _in_catalog(project: Project, names: set[str], lock: str) -> None:
    with project.ledger.lock(lock), storage_failures(project.store.published):
        editions, items = Editions.now(project, names), {}
        for name in names & editions.ledger.served.keys():
            assets = [*_assets(editions, name)]
            # Until a rollback has reached the files, they are what the item stands for.
            main = [each for each in assets if each.file == project.exports[name][0].file]
            served = editions.ledger.served[name].version
            edition = main[0].edition if main else editions.of(name, served)
            items[name] = item(edition, project.layer(name).description, assets)
        if items:
            write_catalog(project.store, items, [*project.config.layers])


def _assets(editions: Editions, name: str) -> Iterator[Asset]:
    """The files that are as they were written."""
    project, progress = editions.project, editions.ledger.progress[name]
    files = [export for export in project.exports[name] if isinstance(export, FileExport)]
    edition_of = cache(partial(editions.of, name))
    for export, stamp in zip(files, FileExport.stamps(files), strict=True):
        written: dict[str, Any] | None = progress.exports.get(export.target)
        if written and progress.holds(export.target, written["version"], stamp):
            path, edition = project.store.published / export.file, edition_of(written["version"])
            # Earlier releases recorded only the version and the stamp.
            yield Asset(
                export.file,
                export.media_type,
                edition,
                WEB_MERCATOR if edition.columns is None else written.get("crs", WGS84),
                written.get("checksum") or project.store.checksum(export.file),
                path.stat().st_size,
                written.get("renamed", {}),
                written.get("notes", []),
            )


def _in_tables(project: Project, names: set[str], lock: str) -> None:
    tables = [each for name in sorted(names) for each in project.exports[name] if not each.file]
    if not tables:
        return
    errors = []
    with project.ledger.lock(lock):
        editions = Editions.now(project, names)
        for table in (each for each in tables if each.layer in editions.ledger.served):
            written = editions.ledger.progress[table.layer].exports.get(table.target)
            crs = written.get("crs", WGS84) if written else table.crs
            try:
                table.announce(partial(editions.line, table.layer, crs=crs))
            except SpatialAssetsError as error:
                errors.append(error)
    if errors:
        raise errors[0]
