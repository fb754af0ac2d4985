"""The README's commands, and the messages that pages quote."""

import shlex

import pandas as pd
import shapely

from spatial_assets.cli import command
from spatial_assets.demo import town
from tests.support.manual import assert_shows, commands, example, run_command, transcript
from tests.support.shapes import plots, relabelled, scatter


def test_readme_quotes_a_real_rejection(site):
    site.deliver("stations", town.stations().to_crs(4326), ".geojson")
    site.settle()
    site.deliver("stations", town.mislabelled(town.stations(125), really=4277))
    output = run_command(site.root, ["spatial-assets", "run"], status=1)
    assert_shows(example("README.md", "rejected (displaced)"), output)


def test_readme_takes_a_folder_to_published_files_and_names_a_mystery_crs(tmp_path):
    town.deliver(town.wards(), tmp_path / "incoming" / "wards.zip")
    in_feet = plots(200, (-87.9, 41.7, -87.55, 42)).to_crs(3435)
    town.deliver(in_feet, tmp_path / "mystery.shp").with_suffix(".prj").unlink()
    output = {}
    for words in commands(example("README.md", "spatial-assets init")):
        match words:
            case ["pip", "install", *_]:
                pass  # test_dg.py installs the wheel
            case ["spatial-assets", "dev", *options]:  # test_daemon.py starts it
                command().commands["dev"].make_context("dev", options)
            case _:
                output[words[1]] = run_command(tmp_path, words, status=int("mystery.shp" in words))
    assert (tmp_path / "published" / "wards.parquet").exists()
    assert "EPSG:3435" in output["check"]


def test_diff_prints_the_counts_shown(site):
    stations = town.stations(747).rename(columns={"station": "id"})
    site.deliver("stations", stations[:742], key="id")
    site.settle()
    shifted = stations[20:30].copy()
    shifted.geometry = [
        shapely.Point(point.x + 3 * number, point.y + 5)
        for number, point in enumerate(shifted.geometry)
    ]
    site.deliver("stations", pd.concat([shifted, stations[30:47].assign(docks=99), stations[47:]]))
    site.settle()
    ((typed, shown),) = transcript(example("changes.md", "spatial-assets diff"))
    assert_shows(shown, run_command(site.root, shlex.split(typed)))


def test_status_gives_the_advice_on_grids_that_is_shown(site):
    site.deliver("counties", relabelled(scatter(30, (-82, 35, -77, 36.4)), 4267))
    site.settle()
    output = run_command(site.root, ["spatial-assets", "status"])
    assert_shows(example("grids.md", "To fetch and pin"), output)
