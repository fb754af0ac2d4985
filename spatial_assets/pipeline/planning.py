"""Gather what the planner needs to know of a project."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from spatial_assets.geo.proj.interpretation import WGS84
from spatial_assets.pipeline.project import Project
from spatial_assets.planner.lineage import Lineage
from spatial_assets.planner.observations import Observations, Outputs
from spatial_assets.planner.plan import Plan
from spatial_assets.planner.union_parts import UnionParts
from spatial_assets.resources.errors import SpatialAssetsError
from spatial_assets.resources.exports.base import Export
from spatial_assets.resources.ledger.snapshot import LedgerSnapshot
from spatial_assets.resources.ledger.tables import Version, now
from spatial_assets.resources.ledger.whole_layers import has_history
from spatial_assets.resources.storage.digests import digest
from spatial_assets.resources.storage.store import CATALOG, Store, item_of, receipt_of


def plan_of(project: Project, lineage: Lineage, seen: Observations) -> Plan:
    """Return a plan from the present ledger and exports, and from what the caller has seen."""
    names = lineage.layers
    _ = project.ledger.owner  # a ledger that has moved must know that before anyone copies it
    ledger = project.ledger.snapshot(names)
    settings = {name: project.settings(name) for name in names}
    outputs = outputs_of(project, ledger, names)
    timeouts_s = {n: [each.total_seconds() for each in project.layer(n).timeouts] for n in names}
    seen = replace(seen, outputs=outputs, renames=pending_renames(project))

    def edited_files(name: str, before: Mapping[str, Any]) -> list[str]:
        return project.layer(name).files_edited_since(before, project.root)

    return Plan(settings, ledger, lineage, seen, timeouts_s, edited_files)


def pending_renames(project: Project) -> dict[str, str]:
    """Return the former name of each layer whose history the ledger still has under that name."""
    if not (renames := project.config.renames):
        return {}
    with project.ledger.read() as records:
        return {name: former for name, former in renames.items() if has_history(records, former)}


def ledger_plan(project: Project) -> Plan:
    """Return a plan from the ledger alone, for which no source, store or table is looked at."""
    settings = {name: project.settings(name) for name in project.lineage.layers}
    ledger = project.ledger.snapshot(project.lineage.layers)
    return Plan(settings, ledger, project.lineage, Observations())


def overdue_sources(project: Project, ledger: LedgerSnapshot) -> set[str]:
    """Return the sources whose latest delivery is older than their `expected_every`."""
    return {
        name
        for name, source in project.source_layers.items()
        if source.overdue_after is not None
        and name in ledger.arrived
        and now() - ledger.arrived[name].seen_at > source.overdue_after
    }


def layers_at_work(project: Project, ledger: LedgerSnapshot) -> dict[str, datetime]:
    """Return the layers that a living process is working on, each with when its step began."""
    return {
        name: progress.began_at
        for name, progress in ledger.progress.items()
        if progress.attempts and progress.began_at and project.ledger.is_locked(name)
    }


def union_parts_of(project: Project, plan: Plan) -> dict[str, UnionParts]:
    """Return how many parts are up to date, for each union that the plan covers with its parts."""
    overdue = overdue_sources(project, plan.ledger)
    unions = (
        name
        for name in plan.settings
        if project.layer(name).is_made_of_parts
        and plan.settings.keys() >= {*plan.lineage.parents[name]}
    )
    return {name: UnionParts.of(name, plan, overdue) for name in unions}


def outputs_of(
    project: Project, ledger: LedgerSnapshot, layers: Collection[str]
) -> dict[str, Outputs]:
    """Return the present stamps of the exports and receipt of each of these published layers.

    A layer that has no published version is left out.
    """
    exports, store = project.exports, project.store
    served = [name for name in layers if name in ledger.served]
    by_kind: dict[type[Export], list[Export]] = defaultdict(list)
    for export in (export for name in served for export in exports[name]):
        by_kind[type(export)].append(export)

    stamps: dict[Export, str | None] = {}
    beside: dict[str, str | None] = {}
    # An export that cannot be reached counts as empty. The step that writes it will say why.
    for kind, alike in by_kind.items():
        with suppress(SpatialAssetsError):
            stamps.update(zip(alike, kind.stamps(alike), strict=True))
    with suppress(SpatialAssetsError):
        files = [CATALOG, *map(receipt_of, served), *map(item_of, served)] if served else []
        beside.update(zip(files, store.stamps(files), strict=True))

    return {
        name: Outputs(
            {export.target: stamps.get(export) for export in exports[name]},
            beside.get(receipt_of(name)),
            _seems_archived(store, ledger.served[name]),
            settings_stamps_of(project, name),
            catalogued=bool(beside.get(CATALOG) and beside.get(item_of(name))),
        )
        for name in served
    }


def settings_stamps_of(project: Project, name: str) -> dict[str, str]:
    """Return a stamp of the settings of each export that has any of its own, by target.

    The pinned grids count too, unless the export is in EPSG:4326.
    """
    return {
        export.target: digest(
            [*export.shaping_settings, False if export.crs == WGS84 else project.pins]
        )[:16]
        for export in project.exports[name]
        if export.shaping_settings
    }


def _seems_archived(store: Store, version: Version) -> bool:
    """Whether the version's artifact is in the archive, with the right size.

    Verifying the checksum is left to whoever reads the file. An archive on S3 is taken on trust,
    since looking would cost a request for each layer.
    """
    path = store.archive / version.artifact
    if not isinstance(path, Path):
        return True
    return path.is_file() and version.size in (None, path.stat().st_size)
