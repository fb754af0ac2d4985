"""`schema`: print the JSON Schema of layers.yaml."""

import click

from spatial_assets.cli.shared.group import cli


@cli.command()
def schema() -> None:
    """Print the JSON Schema of layers.yaml, for editors and CI."""
    from spatial_assets.config.schema import schema_text

    click.echo(schema_text(), nl=False)
