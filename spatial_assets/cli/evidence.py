"""`evidence`: write a page on a layer's latest delivery, for its publisher."""

from pathlib import Path

import click

from spatial_assets.cli.shared.group import cli, open_project
from spatial_assets.cli.shared.terminal import say


@cli.command()
@click.argument("layer")
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    help="The HTML file to write.  [default: LAYER-evidence.html]",
)
def evidence(layer: str, output: Path | None) -> None:
    """Write a page on the latest delivery, to send to its publisher."""
    from spatial_assets.reports.evidence.deliveries import write_evidence

    output = output or Path(f"{layer}-evidence.html")
    error = write_evidence(open_project(), layer, output)
    say(f"Wrote {output}. It needs no other file and no network.")
    if error:
        say(f"The page says only that the latest delivery has not been checked yet. {error}")
