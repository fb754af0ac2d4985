"""Datum grids: advised, fetched, pinned, and used exactly."""

import hashlib
import json
import os
import shutil
import subprocess
import sys

import geopandas
import numpy as np
import pyproj
import pytest
import shapely

from spatial_assets import read_layer
from spatial_assets.demo import town
from spatial_assets.gate import stream
from spatial_assets.pipeline.incidents.audit import audit

CONUS, BETA = "us_noaa_conus.tif", "de_adv_BETA2007.tif"
# PROJ itself, with the grids on its own path. That is for a whole process, so this has its own.
BY_PROJ = """
import json, sys, pyproj
source, target, points = json.load(sys.stdin)
moved = pyproj.Transformer.from_crs(source, target, always_xy=True).itransform(points)
print(json.dumps([*moved]))
"""


def wells(count=200):
    places = np.random.default_rng(5).uniform((-84, 34.5), (-76.5, 36.4), (count, 2))
    return geopandas.GeoDataFrame({"well": range(count)}, geometry=shapely.points(places), crs=4267)


def numbers(layer):
    return layer.get_coordinates().to_numpy()


def by_proj(folder, layer, target):
    task = json.dumps([layer.crs.to_epsg(), target, numbers(layer).tolist()])
    environment = os.environ | {"PROJ_USER_WRITABLE_DIRECTORY": str(folder)}
    command = [sys.executable, "-c", BY_PROJ]
    return np.array(
        json.loads(subprocess.check_output(command, input=task, env=environment, text=True))
    )


def asked(server):
    return [request.path.lstrip("/") for request in server.requests]


@pytest.fixture
def published(site, grid_server):
    site.deliver("wells", wells())
    site.settle()
    return site


def test_advice_says_how_much_a_grid_helps_and_nothing_is_fetched_unasked(site, grid_server):
    town.deliver(wells(), site.root / "incoming" / "wells.gpkg")
    town.deliver(wells().to_crs(32119), site.root / "incoming" / "modern.gpkg")
    advice = f"wells: The shift from EPSG:4267 to EPSG:4326 is good to 10 m. With the grid {CONUS}"
    for words in (["init", site.root / "incoming"], ["run"], ["status"]):
        output = site.cli(*words)
        assert f"{advice} it is good to 5 m." in output
        assert output.count("With the grid") == 1
    assert asked(grid_server) == []
    site.cli("grids")
    assert "With the grid" not in site.cli("run") + site.cli("status")


def test_only_the_needed_grids_are_pinned_even_before_a_first_run(site, grid_server):
    site.deliver("wells", wells(), exports=["gpkg"], export_crs=32119)
    site.deliver("modern", town.wards().to_crs(25830))
    site.cli("grids")
    sha256 = hashlib.sha256((grid_server.folder / CONUS).read_bytes()).hexdigest()
    assert (site.root / "grids.lock").read_text().splitlines()[1:] == [f"{sha256}  {CONUS}"]
    assert "need no other" in site.cli("grids")
    assert asked(grid_server) == [CONUS]
    assert set(site.states().values()) == {"never_built"}


def test_new_grid_makes_a_new_version_that_is_as_proj_would_place_it(
    published, grid_server, monkeypatch
):
    site, search_path = published, pyproj.datadir.get_data_dir()
    monkeypatch.setattr(stream, "CHUNK_BYTES", 512)  # so that other threads take part
    site.deliver("modern", town.wards().to_crs(25830))
    site.configure(sizes={"measure": "wells", "exports": ["gpkg"], "export_crs": 32119})
    site.settle()
    before, old = site.versions(), numbers(site.read("wells"))
    assert "wells: in EPSG:4326, positions move by up to" in site.cli("grids")
    site.settle()
    assert {n for n, version in site.versions().items() if version != before[n]} == {
        "wells",
        "sizes",
    }
    new = numbers(site.read("wells"))
    assert np.array_equal(new, by_proj(grid_server.folder, wells(), 4326))
    assert np.abs(new - old).max() > 5e-5
    export = geopandas.read_file(site.root / "published" / "sizes.gpkg")
    assert np.array_equal(numbers(export), by_proj(grid_server.folder, wells(), 32119))
    assert np.array_equal(numbers(read_layer("wells", site.config, version=before["wells"])), old)
    assert audit(site.project, "wells")[1].passed
    assert pyproj.datadir.get_data_dir() == search_path
    assert np.array_equal(numbers(wells().to_crs(4326)), old)


def test_grid_for_an_export_alone_rewrites_it_and_makes_no_version(site, grid_server):
    places = np.random.default_rng(1).uniform((350e3, 5640e3), (360e3, 5650e3), (30, 2))
    lights = geopandas.GeoDataFrame(geometry=shapely.points(places), crs=25832)
    site.deliver("lights", lights, exports=["gpkg"], export_crs=31466)
    assert BETA in site.settle()
    before = site.versions()
    site.cli("grids")
    site.settle()
    export = geopandas.read_file(site.root / "published" / "lights.gpkg")
    assert np.array_equal(numbers(export), by_proj(grid_server.folder, lights, 31466))
    assert site.versions() == before


def test_next_best_grid_serves_where_the_endpoint_lacks_the_best(site, grid_server):
    site.deliver("wells", wells().to_crs(32119), exports=["gpkg"], export_crs=4267)
    site.cli("grids")
    assert asked(grid_server)[1:] == [CONUS]
    site.deliver("wards", town.wards())
    assert "wards: http://127.0.0.1" in site.cli("grids", status=2)
    assert "OSTN15" not in (site.root / "grids.lock").read_text()


@pytest.mark.parametrize("has_baseline_grid", [False, True])
@pytest.mark.slow_cases
def test_move_is_not_blamed_on_a_delivery_that_comes_with_it(site, grid_server, has_baseline_grid):
    """In a town, the whole layer moves by one offset, as it does under a wrong datum."""
    near = np.random.default_rng(2).uniform((-122.45, 37.72), (-122.4, 37.78), (300, 2))
    layer = geopandas.GeoDataFrame(geometry=shapely.points(near), crs=4267)
    site.deliver("wells", layer[:290])
    if has_baseline_grid:
        site.cli("grids")
    site.settle()
    (site.root / "grids.lock").write_text("") if has_baseline_grid else site.cli("grids")
    site.deliver("wells", layer.set_crs(4326, allow_override=True))
    assert "As EPSG:4267 (NAD27) they match the last good version within 0.1 m" in site.settle(
        status=1
    )
    site.deliver("wells", layer)
    assert "Warning" not in site.cli("run")
    assert len(site.read("wells")) == 300


def test_recalled_content_does_not_come_back_with_a_grid(published):
    site, bad = published, wells()
    bad.loc[:39, "geometry"] = wells(240).geometry[200:].to_numpy()
    site.deliver("wells", bad)
    site.settle()
    site.cli("recall", "wells")
    site.settle()
    good = site.versions()
    site.cli("grids")
    site.settle()
    site.deliver("wells", bad[::-1])
    assert "which was recalled" in site.settle(status=1)
    assert site.versions() == good


def test_correction_of_a_recalled_version_is_not_taken_for_a_repeat_of_the_move(published):
    site = published
    site.cli("grids")
    site.deliver("wells", wells().assign(well=0))
    site.settle()
    site.cli("recall", "wells")
    site.settle()
    site.deliver("wells", wells(201))
    site.settle()
    assert len(site.read("wells")) == 201


def test_function_projects_its_inputs_back_with_the_same_grids(published):
    (published.root / "edits.py").write_text("def back(layer):\n    return layer.to_crs(26717)\n")
    published.configure(back={"python": "edits:back", "inputs": ["wells"]})
    published.cli("grids")
    published.settle()
    assert np.abs(numbers(published.read("back")) - numbers(published.read("wells"))).max() < 1e-7


def test_grid_of_the_machines_own_is_not_used_beside_the_pinned_ones(published, grid_server):
    before = published.versions(), published.published()
    shutil.rmtree(published.root / ".spatial-assets")
    shutil.rmtree(published.root / "published")
    (published.root / "grids.lock").write_text("")
    environment = os.environ | {"PROJ_USER_WRITABLE_DIRECTORY": str(grid_server.folder)}
    assert published.start("run", env=environment | {"PROJ_NETWORK": "ON"}).wait() == 0
    assert (published.versions(), published.published()) == before


@pytest.mark.parametrize("damage", [os.unlink, lambda path: path.write_bytes(b"II*\0")])
@pytest.mark.slow_cases
def test_run_stops_without_the_pinned_grid_until_it_is_fetched_again(published, damage):
    published.cli("grids")
    before = published.published()
    damage(next(published.root.glob(f".spatial-assets/grids/*/{CONUS}")))
    assert f"The grid {CONUS} is missing" in published.cli("status")
    assert f"The grid {CONUS} is missing" in published.cli("run", status=2)
    assert published.published() == before
    published.cli("grids")
    published.settle()
    assert published.published() != before


def test_worker_that_lacks_the_lock_file_stops_and_does_not_publish_without_grids(published):
    published.cli("grids")
    published.settle()
    before = published.published()
    lock = (published.root / "grids.lock").read_text()
    (published.root / "grids.lock").unlink()
    assert "there is no grids.lock" in published.cli("status")
    assert "there is no grids.lock" in published.cli("run", status=2)
    assert "positions move" not in published.cli("grids")
    published.settle()
    assert ((published.root / "grids.lock").read_text(), published.published()) == (lock, before)


def test_download_that_is_not_the_pinned_grid_is_not_kept(published, grid_server):
    published.cli("grids")
    lock = (published.root / "grids.lock").read_text()
    shutil.rmtree(published.root / ".spatial-assets" / "grids")
    grid_server.offer(f"/{CONUS}", (grid_server.folder / BETA).read_bytes())
    output = published.cli("grids", status=2)
    assert f"The {CONUS} at " in output
    assert "differs from the grid that grids.lock pins" in output
    assert (published.root / "grids.lock").read_text() == lock
    published.settle(status=2)


def test_what_is_not_the_whole_grid_is_not_pinned(published, grid_server):
    conus, beta = ((grid_server.folder / name).read_bytes() for name in (CONUS, BETA))
    for content, sentence in [
        (b"<html>Please log in</html>", "not a grid"),
        (conus[:5], "not a grid"),
        (conus[:-1000], "is cut off"),
        (beta, "does not cover that grid's area"),
    ]:
        grid_server.offer(f"/{CONUS}", content)
        assert sentence in published.cli("grids", status=2)
        assert not (published.root / "grids.lock").exists()


@pytest.mark.parametrize("line", ["<<<<<<< HEAD", f"{'0' * 64}  ../escape.tif"])
def test_damaged_lock_file_is_refused_by_line(site, line):
    site.deliver("wells", wells())
    (site.root / "grids.lock").write_text(f"# pins\n{line}\n")
    assert "grids.lock, line 2" in site.cli("run", status=2)
