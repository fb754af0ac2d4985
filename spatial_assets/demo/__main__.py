"""`make demo`: publish a town, block two bad deliveries, and recall one that got through."""

import contextlib
import shlex
import shutil
import sys
import textwrap
from pathlib import Path

import click

from spatial_assets.cli import command
from spatial_assets.cli.shared.terminal import say
from spatial_assets.demo import town
from spatial_assets.resources.processes.startup import own_process

WIDTH = 80


def tell(text: str) -> None:
    """Print a paragraph of the story in bold."""
    click.echo()
    click.secho(textwrap.fill(text, WIDTH, subsequent_indent="   "), bold=True)


def show(words: str, expected_status: int = 0) -> None:
    """Print a `spatial-assets` command and run it. Exit if its status is not the expected one."""
    click.secho(f"\n$ spatial-assets {words}", fg="cyan")
    status = command().main(shlex.split(words), standalone_mode=False)
    if status != expected_status:
        sys.exit(f"The demo expected exit status {expected_status}, and got {status}.")


def story() -> None:
    """Play the demo's seven steps on the project in the current folder."""
    tell("1. Four publishers deliver a town, in four formats and three declared CRSs.")
    show("run")

    tell(
        "2. A new layer, schools, is in UTM zone 30 but labelled as zone 31. It has no earlier "
        "version and no settings. Its own columns of longitude and latitude give it away."
    )
    schools = town.mislabelled(town.schools(), really=32630, label=32631)
    town.deliver(schools, Path("incoming/schools.gpkg"))
    Path("layers.yaml").write_text(town.CONFIG + town.NEW_LAYER)
    show("run", expected_status=1)

    tell("3. A person confirms the diagnosis, and the schools are published.")
    show("repair schools --crs EPSG:32630 --arrival 1")
    show("run")

    tell("4. The stations come again, in Web Mercator but labelled as degrees.")
    town.deliver(
        town.mislabelled(town.stations(125), really=3857), Path("incoming/stations.geojson")
    )
    show("run", expected_status=1)

    tell("5. That is repaired too. Only the stations and their join are rebuilt.")
    show("repair stations --crs EPSG:3857 --arrival 2")
    show("run")

    tell(
        "6. The clinics of step 1 turn out to be in the old British datum, 111 m off. They had no "
        "such columns and shared no vertices, so they got through. A recall freezes what they fed."
    )
    show("recall clinics --why 'OSGB36 labelled as WGS 84'")
    show("status", expected_status=1)

    tell("7. The clinics are repaired, and the layers below them are rebuilt and unfrozen.")
    show("repair clinics --crs EPSG:4277 --arrival 1")
    show("run")
    show("status")


def main(folder: Path) -> None:
    """Create the demo project in `folder`, play the story, and say how to see it in Dagster.

    An earlier demo in that folder is started afresh, which deletes its store, ledger and archive. A
    folder that holds anything else, or whose `layers.yaml` was edited, is refused.
    """
    config = folder / "layers.yaml"
    if config.exists() and config.read_text().removesuffix(town.NEW_LAYER) == town.CONFIG:
        for made in ("published", ".spatial-assets"):
            shutil.rmtree(folder / made, ignore_errors=True)
    elif folder.exists() and any(folder.iterdir()):
        sys.exit(f"{folder} holds something other than the untouched demo. Move it away first.")

    town.create_project(folder)
    with contextlib.chdir(folder):
        story()

    program = Path(sys.executable).with_name("spatial-assets")
    if program.is_relative_to(Path.cwd()):
        program = program.relative_to(Path.cwd())
    tell("To see it in the Dagster UI, run this and open http://127.0.0.1:3000")
    say(f"{program} -c {config} dev", indent=2)


if __name__ == "__main__":
    with own_process():
        main(Path(sys.argv[1] if len(sys.argv) > 1 else "demo-town"))
