"""The demo town as a Dagster code location, for `dagster dev` at the repository's root."""

from pathlib import Path

from filelock import FileLock

from spatial_assets import build_definitions
from spatial_assets.demo.town import create_project

_config = Path("demo-town", "layers.yaml").absolute()
with FileLock(_config.parent / ".spatial-assets" / "founding.lock"):  # several processes load this
    if not _config.exists():
        create_project(_config.parent)

defs = build_definitions(_config)
