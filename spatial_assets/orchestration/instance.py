"""The Dagster instance that `run` and `dev` share, so that the UI shows both's work."""

import os
from pathlib import Path

import yaml

from spatial_assets.pipeline.project import Project

SETTINGS = {
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
    # Without it, a run whose terminal was closed while it was starting stays so for ever.
    "run_monitoring": {"enabled": True, "start_timeout_seconds": 60, "poll_interval_seconds": 10},
}


def dagster_home(project: Project) -> Path:
    """Settings that its file lacks are added, and the user's own are left as they are."""
    if chosen := os.environ.get("DAGSTER_HOME"):
        return Path(chosen).expanduser().absolute()
    file = project.state / "dagster" / "dagster.yaml"
    text = file.read_text() if file.exists() else ""
    if lacking := {key: value for key, value in SETTINGS.items() if f"{key}:" not in text}:
        file.parent.mkdir(parents=True, exist_ok=True)
        staged = file.with_suffix(f".{os.getpid()}")
        staged.write_text(f"{text}\n{yaml.safe_dump(lacking)}".lstrip("\n"))
        staged.replace(file)
    return file.parent
