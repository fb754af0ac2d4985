"""`make demo`: publish a town, block a bad delivery, recall and repair one that got through."""

import contextlib
import shlex
import shutil
import sys
from pathlib import Path

import click

from spatial_assets.cli import command
from spatial_assets.cli.terminal import say
from spatial_assets.demo import town


def tell(text: str) -> None:
    click.echo()
    click.secho(text, bold=True)


def show(words: str, expected_status: int = 0) -> None:
    click.secho(f"\n$ spatial-assets {words}", fg="cyan")
    status = command().main(shlex.split(words), standalone_mode=False)
    if status != expected_status:
        sys.exit(f"The demo expected exit status {expected_status}, and got {status}.")


def story() -> None:
    tell("1. Four publishers deliver a town, in four formats and three declared CRSs.")
    show("run")

    tell("2. The bike hire firm exports Web Mercator, still labelled as degrees. It is blocked.")
    town.deliver(
        town.mislabelled(town.stations(125), really=3857), Path("incoming/stations.geojson")
    )
    show("run", expected_status=1)

    tell("3. A person confirms the diagnosis. Only the stations and their join are rebuilt.")
    show("repair stations --crs EPSG:3857")
    show("run")

    tell("4. The clinics turn out to be in OSGB36, which a first delivery cannot show.")
    show("recall clinics --why 'OSGB36 labelled as WGS 84'")
    show("status", expected_status=1)

    tell("5. The source is corrected, and what was built from it is rebuilt and unfrozen in order.")
    show("repair clinics --crs EPSG:4277")
    show("run")
    show("status")


def main(folder: Path) -> None:
    config = folder / "layers.yaml"
    if config.exists() and config.read_text() == town.CONFIG:
        for made in ("published", ".spatial-assets"):
            shutil.rmtree(folder / made, ignore_errors=True)
    elif folder.exists() and any(folder.iterdir()):
        sys.exit(f"{folder} holds something other than the untouched demo. Move it away first.")
    town.found_town(folder)
    with contextlib.chdir(folder):
        story()
    program = Path(sys.executable).with_name("spatial-assets")
    if program.is_relative_to(Path.cwd()):
        program = program.relative_to(Path.cwd())
    tell("To see it in the Dagster UI, run this and open http://127.0.0.1:3000")
    say(f"{program} -c {config} dev", indent=2)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "demo-town"))
