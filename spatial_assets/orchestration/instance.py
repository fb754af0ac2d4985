"""The Dagster instance that `run` and `dev` share, so that the UI shows the work of both."""

import os
from pathlib import Path

import yaml

from spatial_assets.pipeline.project import Project

SETTINGS = {
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
    # Without monitoring, a run whose terminal was closed while it was starting stays so for ever.
    "run_monitoring": {"enabled": True, "start_timeout_seconds": 60, "poll_interval_seconds": 10},
}


def dagster_home(project: Project) -> Path:
    """Return the Dagster instance's folder: `$DAGSTER_HOME`, or else the project's own.

    In the project's own folder, any of `SETTINGS` that `dagster.yaml` lacks are added to it. The
    user's own settings are left as they are.
    """
    if chosen := os.environ.get("DAGSTER_HOME"):
        return Path(chosen).expanduser().absolute()
    file = project.state_folder / "dagster" / "dagster.yaml"
    text = file.read_text() if file.exists() else ""
    if lacking := {key: value for key, value in SETTINGS.items() if f"{key}:" not in text}:
        file.parent.mkdir(parents=True, exist_ok=True)
        staged = file.with_suffix(f".{os.getpid()}")
        staged.write_text(f"{text}\n{yaml.safe_dump(lacking)}".lstrip("\n"))
        staged.replace(file)
    return file.parent
