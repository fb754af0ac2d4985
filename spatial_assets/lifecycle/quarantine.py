"""Keep a rejected delivery, with its offending rows, its report and its maps."""

import json
import os
import secrets
import shutil
from pathlib import Path

from checks.core.report import Report
from resources.ledger.tables import ValidationRecord
from spatial_assets.gate.map_files import MAPS
from spatial_assets.gate.offenders import with_samples
from spatial_assets.gate.validation import Validation
from spatial_assets.lifecycle.step import Step

OFFENDING = "offending.gpkg"


def put_in_quarantine(
    step: Step, record: ValidationRecord, validation: Validation | None
) -> Report | None:
    """Sets the record's `quarantine`. Returns the report, with the first offending rows."""
    folder, title, report = step.new_folder(), "build", None
    if record.arrival_id:
        arrival = step.ledger.arrived[step.name]
        snapshot = step.project.store.local(arrival.folder, step.scratch)
        shutil.copytree(snapshot, folder / "delivery", copy_function=_link)
        title = f"arrival-{arrival.number}"
    if validation:
        report = with_samples(validation, folder / OFFENDING)
        (folder / "report.json").write_text(json.dumps(report.to_dict(), indent=2))
        built = [] if record.arrival_id or report.passed else validation.folder.glob("data.*")
        for file in (*validation.folder.glob(MAPS), *built):
            _link(file, folder / file.name)
    record.quarantine = f"quarantine/{step.name}/{title}-{secrets.token_hex(4)}"
    step.archive.add(step.name, folder, record.quarantine)
    return report


def _link(source: str | Path, target: str | Path) -> None:
    """A second name costs no space. Not every file system offers one."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
