"""The Dagster instance that `run` and `dev` share, so that the UI shows the work of both."""

import os
import re
from pathlib import Path

import yaml

from spatial_assets.pipeline.project import Project
from spatial_assets.planner.batches import MOST_AT_ONCE, MOST_LAYERS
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
    # By default a run waits up to five seconds to leave the queue, while a core may be idle.
    "run_queue": {"dequeue_interval_seconds": 1},
    # A sensor's ticks that found nothing to do come every few seconds.
    "retention": {
        "sensor": {"purge_after_days": {"skipped": 1, "failure": 30, "success": 30}},
        "schedule": {"purge_after_days": 90},
    },
}
# Dagster's freshness daemon begins by recording an event for every asset, even without a policy.
# For 2,000 layers that takes a core for half a minute.
NO_FRESHNESS = "freshness: {enabled: false}  # spatial-assets drops this if you set `definitions`\n"


def own_home(project: Project) -> Path:
    """Return the folder of the Dagster instance that the project has if the user names none."""
    return project.state_folder / "dagster"


def dagster_home(project: Project) -> Path:
    """Return the Dagster instance's folder: `$DAGSTER_HOME`, or else the project's own.

    In the project's own folder, `dagster.yaml` is given the settings that it lacks.
    """
    if chosen := os.environ.get("DAGSTER_HOME"):
        return Path(chosen).expanduser().absolute()

    file = own_home(project) / "dagster.yaml"
    text = file.read_text() if file.exists() else ""
    if (completed := _completed(text, project)) != text:
        file.parent.mkdir(parents=True, exist_ok=True)
        staged = file.with_suffix(f".{os.getpid()}")
        staged.write_text(completed)
        staged.replace(file)
    return file.parent


def _completed(text: str, project: Project) -> str:
    """Return the text of `dagster.yaml` with our settings added. The user's own are kept."""
    lacking = {key: value for key, value in SETTINGS.items() if f"{key}:" not in text}
    if re.search("run_queue:|run_coordinator:", text):  # our queue's settings may conflict with it
        lacking = {key: lacking[key] for key in lacking.keys() - {"concurrency", "run_queue"}}
    if lacking:
        text = f"{text}\n{yaml.safe_dump(lacking)}".lstrip("\n")

    if project.config.definitions:  # only the user's own assets can have a freshness policy
        return text.replace(NO_FRESHNESS, "")
    if len(project.config.layers) > MOST_LAYERS and "freshness:" not in text:
        return f"{text.rstrip()}\n{NO_FRESHNESS}"
    return text
