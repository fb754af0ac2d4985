"""Keep a rejected delivery, with its offending rows, its report and its map."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

from resources.digests import digest
from spatial_assets.gate.offenders import with_samples
from spatial_assets.lifecycle.step import Step
from spatial_assets.lifecycle.trials import MAP, Case, Trial

OFFENDING = "offending.gpkg"


def _held(step: Step) -> Path:
    (step.scratch / "quarantine").mkdir(exist_ok=True)
    return step.scratch / "quarantine"


def with_offenders(step: Step, trial: Trial) -> Trial:
    if trial.judged is None or trial.opener is None:
        return trial
    judged = replace(trial.judged, report=trial.report)
    return replace(
        trial,
        report=with_samples(trial.opener, judged, trial.folder, _held(step) / OFFENDING).report,
    )


def put_in_quarantine(step: Step, case: Case, trial: Trial | None) -> str:
    """Returns its folder in the archive."""
    folder = _held(step)
    if case.arrival:
        shutil.copytree(step.fetch(case.arrival.folder), folder / "delivery", copy_function=_link)
    if trial:
        (folder / "report.json").write_text(json.dumps(trial.report.to_dict(), indent=2))
        built = [] if case.arrival or trial.report.passed else trial.folder.glob("data.*")
        for file in (*trial.folder.glob(MAP), *built):
            _link(file, folder / file.name)
    title = f"arrival-{case.arrival.number}" if case.arrival else "build"
    key = f"quarantine/{step.name}/{title}-{digest(case.terms, case.baseline)[:8]}"
    step.archive(folder, key)
    return key


def _link(source: str | Path, target: str | Path) -> None:
    """A second name costs no space. Not every file system offers one."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
