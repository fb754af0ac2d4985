"""`init`."""

from pathlib import Path

import click

from resources.errors import ConfigError
from spatial_assets.cli.group import cli, command_line, config_path
from spatial_assets.cli.terminal import progress_bar, say, table


@cli.command()
@click.argument("folder", type=click.Path(path_type=Path), default=".")
def init(folder: Path) -> None:
    """Write a layers.yaml, and the Dagster files, for the data in FOLDER."""
    from spatial_assets.scaffold import survey_folder, write_project

    config = (config_path() or Path("layers.yaml")).absolute()
    if config.exists():
        raise ConfigError(f"{config.name} exists already, and is left as it is.")
    with progress_bar("Reading"):
        layers = list(survey_folder(folder, config.parent))
    if not layers:
        raise ConfigError(
            f"There is no spatial data in {folder.absolute()}. Put a delivery there first."
        )
    table([[layer.name, layer.summary] for layer in layers])
    written = write_project(config, layers)
    say(f"\nWrote {', '.join(path.name for path in written)}.")
    say(command_line(f"Read through {config.name}, then:  spatial-assets run"))
