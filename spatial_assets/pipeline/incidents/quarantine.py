"""Keep a rejected delivery, with its offending rows, its report and its maps.

A delivery that passes has such a folder too, if rows were set aside or break a warning rule.
"""

import json
import os
import secrets
import shutil
from pathlib import Path

from spatial_assets.checks.core.report import Report
from spatial_assets.gate.offenders import collect_offenders
from spatial_assets.gate.validation import Validation
from spatial_assets.maps.files import MAPS, write_maps
from spatial_assets.maps.scenes import scene_of
from spatial_assets.pipeline.step import Step
from spatial_assets.resources.ledger.tables import ValidationRecord
from spatial_assets.resources.storage.sqlite_files import logged_bytes, sidecars
from spatial_assets.resources.storage.store import Location, Store, install

REPORT = "report.json"
OFFENDING = "offending.gpkg"


def put_in_quarantine(
    step: Step, record: ValidationRecord, validation: Validation | None
) -> Report | None:
    """Archive a delivery or build in quarantine, and set `record.quarantine` to the folder.

    Return the report with samples of the first offending rows. An unreadable delivery has no
    `validation`, and gives None.
    """
    folder, title, report = step.new_folder(), "build", None
    if record.arrival_id:
        arrival = step.ledger.arrived[step.name]
        title = f"arrival-{arrival.number}"
        if not (validation and validation.is_published_whole):
            snapshot = step.project.store.local(arrival.folder, step.scratch)
            # A copy and no hard link: people open it in QGIS, which writes into a GeoPackage.
            shutil.copytree(snapshot, folder / "delivery", copy_function=shutil.copyfile)

    if validation:
        report = collect_offenders(validation, folder / OFFENDING)
        built = [] if record.arrival_id or report.passed else validation.folder.glob("data.*")
        for file in (*validation.folder.glob(MAPS), *built):
            shutil.copyfile(file, folder / file.name)
        if validation.warned_of:
            # A version's own maps outlast the rules, and so do not show these rows.
            write_maps(scene_of(validation, with_warnings=True), folder)
        (folder / REPORT).write_text(json.dumps(report.to_dict(), indent=2))

    record.quarantine = f"quarantine/{step.name}/{title}-{secrets.token_hex(4)}"
    step.archive.add(step.name, folder, record.quarantine)
    return report


def separate_from_snapshots(store: Store, layer: str) -> None:
    """Give each quarantined file bytes of its own. Earlier releases made them hard links."""
    folder = store.archive / "quarantine" / layer
    if isinstance(folder, Path):
        for file in list(folder.rglob("*")):
            if file.is_file() and file.stat().st_nlink > 1:
                before = file.stat()
                install(file, file, move=False)
                os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))  # see `saved_by_people`


def saved_by_people(folder: Location) -> list[Path]:
    """Return the files that someone has changed or added in a quarantine folder on this machine.

    The report is the last file that the step writes, so any newer file is a person's.
    """
    if not isinstance(folder, Path) or not (folder / REPORT).exists():
        return []
    written_at = (folder / REPORT).stat().st_mtime_ns
    files = [file for file in folder.rglob("*") if file.is_file()]
    # Earlier releases wrote the maps and the build after the report.
    passed_over = {*folder.glob(MAPS), *folder.glob("data.*")}
    passed_over.update(sidecar for file in files for sidecar in sidecars(file))
    return [
        file
        for file in files
        if file not in passed_over and (file.stat().st_mtime_ns > written_at or logged_bytes(file))
    ]
