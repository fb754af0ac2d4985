"""`diff`, and the counts that a key brings to a run."""

import itertools
import json

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from shapely.affinity import translate

from spatial_assets.demo import town


def counts(site, *words, name="stations"):
    found = json.loads(site.cli("diff", name, *words, "--json"))
    return [found[kind] for kind in ("added", "removed", "moved", "edited", "unchanged")]


def publish(site, *frames, **settings):
    """Returns their versions."""
    versions = []
    for frame in frames:
        site.deliver("stations", frame.reset_index(drop=True), **settings)
        site.settle()
        versions.append(site.versions()["stations"])
    return versions


def shifted(frame, rows, east):
    frame = frame.copy()
    offsets = zip(frame.geometry[rows], itertools.cycle(np.atleast_1d(east)))
    frame.loc[rows, "geometry"] = [translate(geometry, by) for geometry, by in offsets]
    return frame


@pytest.mark.parametrize("key", [None, "id"])
@pytest.mark.slow_cases
def test_london_stations_give_exactly_what_was_done_to_them(site, real_layer, key):
    old = gpd.read_file(real_layer("london_cycle_hire.geojson"))
    new = old.sample(frac=1, random_state=1).reset_index(drop=True)
    added = shifted(new[:5], range(5), 0.002).assign(id=range(9000, 9005), name=[*"abcde"])
    new = shifted(new[20:], range(20, 30), 0.0005)
    new.loc[range(30, 47), "nbikes"] += 1
    publish(site, old, pd.concat([new, added]).sample(frac=1, random_state=2), key=key)
    assert counts(site) == [5, 20, 10, 17, len(old) - 47]


def as_rows(frame):
    values = frame[["station", "docks", "name"]].astype(object).where(pd.notna, None)
    return sorted(zip(*values.to_numpy().T, frame.geometry.to_wkb(), strict=True), key=repr)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow_cases
def test_applying_the_written_changes_to_the_old_version_gives_the_new(site, tmp_path, seed):
    rng, key = np.random.default_rng(seed), "station" if seed % 2 else None
    every = town.stations(150).assign(name=rng.choice(["a", "b", None], 150))
    if seed % 3 == 0:
        every = every.set_geometry(every.buffer(20, 2))
    if not key:  # so that rows are alike, and some are copies
        every = every.assign(station=1, docks=every.docks % 3).iloc[rng.integers(0, 150, 150)]
    every = every.reset_index(drop=True)
    new = shifted(
        every, rng.random(150) < 0.1, rng.choice([-1, 1], 150) * rng.uniform(0.3, 90, 150)
    )
    new.loc[rng.random(150) < 0.2, "docks"] += 1
    new.loc[rng.random(150) < 0.1, "name"] = None
    new.loc[rng.random(150) < 0.02, "geometry"] = None
    publish(site, every[rng.random(150) < 0.9], key=key, suffix=".gpkg")
    before = site.read("stations")
    publish(site, new.sample(frac=0.9, random_state=seed))
    told = counts(site, "-o", tmp_path / "changes.gpkg")

    changes = gpd.read_file(tmp_path / "changes.gpkg")
    assert [(changes.change == k).sum() for k in ("added", "removed", "moved", "edited")] == told[
        :4
    ]
    assert all(told)

    def side(prefix, rows, geometry):
        frame = rows.filter(like=prefix).rename(columns=lambda name: name.removeprefix(prefix))
        return as_rows(frame.astype({"station": int, "docks": int}).set_geometry(geometry))

    gone, come = changes[changes.change != "added"], changes[changes.change != "removed"]
    was = gone.geometry.where(gone.change != "moved", gpd.GeoSeries.from_wkt(gone.wkt_before))
    rows = as_rows(before)
    for row in side("old_", gone, was):
        rows.remove(row)
    rows += side("new_", come, come.geometry)
    assert sorted(rows, key=repr) == as_rows(site.read("stations"))


def test_row_that_moved_and_was_edited_counts_once_and_shows_both(site, tmp_path):
    new, path = shifted(town.stations(), [4], 25), tmp_path / "changes.gpkg"
    new.loc[4, "docks"] = 99
    publish(site, town.stations(), new, key="station")
    assert "0 added, 0 removed, 1 moved, 0 edited" in site.cli("diff", "stations", "-o", path)
    [row] = gpd.read_file(path).itertuples()
    assert (row.change, row.key, row.columns, row.old_docks, row.new_docks) == (
        "moved", "5", "docks", 14, 99,
    )  # fmt: skip
    assert row.moved_m == pytest.approx(25, abs=0.02)
    assert shapely.from_wkt(row.wkt_before).x < row.geometry.x
    assert "--force" in site.cli("diff", "stations", "-o", path, status=2)
    inside = site.root / "published" / "a.gpkg"
    assert "project's own files" in site.cli("diff", "stations", "-o", inside, status=2)


def test_any_two_kept_versions_compare_even_if_recalled(site, tmp_path):
    first, second, third = publish(site, *map(town.stations, (100, 103, 110)))
    assert counts(site) == [7, 0, 0, 0, 103]
    assert counts(site, first) == [10, 0, 0, 0, 100]
    assert counts(site, second, first[:6]) == [0, 3, 0, 0, 100]
    assert counts(site, third, "-o", tmp_path / "none.gpkg") == [0, 0, 0, 0, 110]
    assert site.history("stations")["versions"][0]["changes"]["added"] == 7
    site.cli("recall", "stations", status=None)
    assert f"Version {third} is recalled" in site.cli("diff", "stations", second, third)


def test_what_cannot_be_compared_says_why(site):
    site.settings["keep_versions"] = 2
    site.deliver("stations", town.stations())
    assert "not been published" in site.cli("diff", "stations", status=2)
    [first] = publish(site, town.stations())
    assert "only one version" in site.cli("diff", "stations", status=2)
    assert "no rejected" in site.cli("diff", "stations", "--pending", status=2)
    publish(site, *map(town.stations, (121, 122, 123)))
    assert "no longer kept" in site.cli("diff", "stations", first, status=2)
    (site.root / "incoming" / "stations.gpkg").write_bytes(b"rubbish")
    site.settle(status=None)
    assert "is unreadable" in site.cli("diff", "stations", "--pending", status=2)
    site.configure(map={"tiles": ["stations"]})
    assert "tile set" in site.cli("diff", "map", status=2)


def test_rejected_delivery_is_compared_and_nothing_is_recorded(site):
    publish(site, town.stations(), key="station")
    site.deliver("stations", town.stations(30))
    assert "diff stations --pending" in site.settle(status=1)
    before = site.ledger_rows(), sorted(site.root.rglob("*.*[!lm]"))
    assert counts(site, "--pending") == [0, 90, 0, 0, 30]
    assert (site.ledger_rows(), sorted(site.root.rglob("*.*[!lm]"))) == before


def test_rows_with_no_place_are_accounted_for(site):
    publish(site, town.stations().to_crs(4326))
    site.deliver("stations", town.mislabelled(town.stations(), really=27700))
    site.settle(status=1)
    assert counts(site, "--pending") == [0, 0, 120, 0, 0]
    assert "no place on Earth" in site.cli("diff", "stations", "--pending")


def test_rejected_build_is_compared(site):
    site.deliver("wards", town.wards())
    site.deliver("stations", town.stations())
    site.configure(both={"join": {"left": "stations", "right": "wards"}})
    site.settle()
    site.deliver("wards", town.wards()[:2], max_loss=1)
    assert "diff both --pending" in site.settle(status=1)
    left = len(town.stations().sjoin(town.wards()[:2]))
    assert counts(site, "--pending", name="both") == [0, 120 - left, 0, 0, left]


def test_key_brings_counts_to_the_run_and_names_a_jump_once(site):
    publish(site, town.stations(), key="station")
    site.deliver("stations", shifted(town.stations(122), [6], -150_000))
    told, output = "2 added, 0 removed, 1 moved, 0 edited, 119 unchanged", site.cli("run")
    assert f"({told})" in output
    assert "station = 7 has jumped 150 km" in output
    assert output.count("jumped") == 1
    assert told in site.cli("history", "stations")
    with site.dagster() as instance:
        [event] = instance.get_latest_materialization_events(instance.all_asset_keys()).values()
    assert event.asset_materialization.metadata["changes"].text == told

    site.configure(stations={"max_loss": 0.4})
    site.settle()
    history = site.history("stations")
    assert len(history["judgements"]) == 3
    assert history["versions"][0]["changes"]["added"] == 2
    with site.project.ledger.read() as records:
        again = records.last_pass(records.version("stations", site.versions()["stations"]))
    assert again.report["changes"]["added"] == 2


def test_new_datum_grid_moves_nothing(site, grid_server):
    places = shapely.points(np.random.default_rng(1).uniform((-80, 35), (-79, 36), (20, 2)))
    publish(site, gpd.GeoDataFrame({"id": range(20)}, geometry=places, crs=4267), key="id")
    site.cli("grids")
    site.settle()
    latest, _ = site.history("stations")["versions"]
    assert latest["changes"]["unchanged"] == 20
    found = json.loads(site.cli("diff", "stations", "--json"))
    assert (found["unchanged"], found["tolerance_m"]) == (20, 0.001)


def test_check_counts_against_its_baseline(site, tmp_path):
    old = town.deliver(town.stations(), tmp_path / "old.gpkg")
    new = town.deliver(shifted(town.stations(118), [0], 40), tmp_path / "new.fgb")
    assert "0 added, 2 removed, 1 moved" in site.cli("check", new, "--baseline", old)
    found = json.loads(site.cli("check", new, "--baseline", old, "--json"))
    assert found["changes"]["unchanged"] == 117


def test_surveyors_correction_of_two_centimetres_shows_where_nothing_else_differs(site):
    stations = town.stations()
    site.deliver("stations", stations)
    site.settle()
    stations.loc[7, "geometry"] = stations.translate(0.02)[7]
    site.deliver("stations", stations)
    site.settle()
    assert "0 removed, 1 moved, 0 edited" in site.cli("diff", "stations")


def test_vertices_along_a_long_edge_and_gdals_spelling_of_a_time_are_no_change(site, tmp_path):
    wards = town.wards().assign(seen=np.datetime64("2020-01-02T03:04:05"))
    old = town.deliver(wards.set_geometry(wards.simplify(0.001)), tmp_path / "old.gpkg")
    dense = wards.set_geometry(wards.segmentize(10)).assign(seen="2020/01/02 03:04:05")
    new = town.deliver(dense, tmp_path / "new.gpkg")
    assert "0 moved, 0 edited, 9 unchanged" in site.cli(
        "check", new, "--baseline", old, status=None
    )


def test_delivery_that_only_a_new_rule_rejects_changes_nothing(site):
    site.deliver("stations", town.stations(), key="station")
    site.settle()
    site.deliver("stations", town.stations().assign(docks=1))
    site.settle()
    site.configure(stations={"rules": {"roomy": "docks > 1"}})
    [preview] = json.loads(site.cli("check", "--project", "--json", status=1))
    assert (preview["changes"]["edited"], preview["changes"]["unchanged"]) == (0, 120)
