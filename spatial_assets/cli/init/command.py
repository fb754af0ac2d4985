"""The options and the output of `init`."""

from pathlib import Path

import click

from spatial_assets.cli.shared.group import cli, config_path, web_options, with_config_option
from spatial_assets.cli.shared.progress_display import progress_bar
from spatial_assets.cli.shared.terminal import say, table
from spatial_assets.resources.errors import ConfigError


@cli.command()
@click.argument("place", metavar="[FOLDER|PATTERN|URL]", default=".")
@click.option("--layer", help="Take only this layer of a service.")
@web_options
def init(place: str, layer: str | None, service: str | None, headers: dict[str, str]) -> None:
    """Write a layers.yaml, and the Dagster files, for the data in FOLDER, PATTERN or URL."""
    from spatial_assets.cli.init.discovery import (
        discover_at_address,
        discover_by_pattern,
        discover_in_folder,
    )
    from spatial_assets.cli.init.file_groups import is_pattern
    from spatial_assets.cli.init.scaffold import write_project
    from spatial_assets.layers.settings.values import is_address

    config = (config_path() or Path("layers.yaml")).absolute()
    if config.exists():
        raise ConfigError(f"{config.name} exists already, and is left as it is.")

    with progress_bar("Reading"):
        if is_address(place):
            layers = list(discover_at_address(place, layer, service, headers))
        elif is_pattern(place):
            layers = list(discover_by_pattern(place, config.parent))
        else:
            layers = list(discover_in_folder(Path(place), config.parent))
    if not layers:
        raise ConfigError(
            f"There is no data in {Path(place).absolute()}. Put a delivery there first."
        )

    table([[each.name, each.summary] for each in layers])
    if advice := [f"{each.name}: {line}" for each in layers for line in each.grid_advice]:
        say("", *map(with_config_option, advice))

    written = write_project(config, layers)
    say("", f"Wrote {', '.join(path.name for path in written)}.")
    if variables := [*dict.fromkeys(name for each in layers for name in each.variables)]:
        say(f"Set {', '.join(variables)} in the environment, to the secrets that you gave.")
    say(with_config_option(f"Read through {config.name}, then:  spatial-assets run"))
