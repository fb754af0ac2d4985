"""The Dagster instance that `run` and `dev` share, so that the UI shows both's work."""

import os
from pathlib import Path

from spatial_assets.project import Project

SETTINGS = """\
telemetry:
  enabled: false
nux:
  enabled: false
"""


def dagster_home(project: Project) -> Path:
    if chosen := os.environ.get("DAGSTER_HOME"):
        return Path(chosen).expanduser().absolute()
    home = project.state / "dagster"
    settings = home / "dagster.yaml"
    if not settings.exists() or not settings.stat().st_size:
        home.mkdir(parents=True, exist_ok=True)
        settings.write_text(SETTINGS)
    return home
