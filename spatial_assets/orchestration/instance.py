"""The Dagster instance that `run` and `dev` share, so that the UI shows the work of both."""

import os
import re
from pathlib import Path

import yaml

from spatial_assets.pipeline.project import Project
from spatial_assets.planner.batches import MOST_AT_ONCE
from spatial_assets.planner.selection import BATCH_TAG

SETTINGS = {
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
    # Without monitoring, a run whose terminal was closed while it was starting stays so for ever.
    "run_monitoring": {"enabled": True, "start_timeout_seconds": 60, "poll_interval_seconds": 10},
    # More batches at once would only take turns at the cores, and be late to start.
    "concurrency": {
        "runs": {"tag_concurrency_limits": [{"key": BATCH_TAG, "limit": MOST_AT_ONCE}]}
    },
    # A sensor's ticks that found nothing to do come every few seconds.
    "retention": {
        "sensor": {"purge_after_days": {"skipped": 1, "failure": 30, "success": 30}},
        "schedule": {"purge_after_days": 90},
    },
}


def own_home(project: Project) -> Path:
    """Return the folder of the Dagster instance that the project has if the user names none."""
    return project.state_folder / "dagster"


def dagster_home(project: Project) -> Path:
    """Return the Dagster instance's folder: `$DAGSTER_HOME`, or else the project's own.

    In the project's own folder, any of `SETTINGS` that `dagster.yaml` lacks are added to it. The
    user's own settings are left as they are.
    """
    if chosen := os.environ.get("DAGSTER_HOME"):
        return Path(chosen).expanduser().absolute()
    file = own_home(project) / "dagster.yaml"
    text = file.read_text() if file.exists() else ""
    lacking = {key: value for key, value in SETTINGS.items() if f"{key}:" not in text}
    if re.search("run_queue:|run_coordinator:", text):  # Dagster refuses these beside `concurrency`
        lacking.pop("concurrency", None)
    if lacking:
        file.parent.mkdir(parents=True, exist_ok=True)
        staged = file.with_suffix(f".{os.getpid()}")
        staged.write_text(f"{text}\n{yaml.safe_dump(lacking)}".lstrip("\n"))
        staged.replace(file)
    return file.parent
