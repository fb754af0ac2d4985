"""A mistake in the content is a rejection like any other, and a layer's history has its say."""

import json
import re

import geopandas
import numpy as np
import pandas as pd
import pytest
import yaml

from tests.spatial_assets.reports.alerting.scraping import scrape
from tests.support.manual import assert_shows, example
from tests.support.wells import WELLS, moved, with_heights

FEW = WELLS[:200]
IN_FEET = FEW.assign(depth=FEW["depth"] / 0.3048)
WEST = FEW[FEW.geometry.x < 7.2]
METRES, FEET = "EPSG:25832+5703", "EPSG:25832+6360"
HEIGHTS = np.linspace(100, 160, len(FEW))
ON_GRID = FEW.to_crs(25832)


def deliver(site, frame, state="ok", **settings):
    site.deliver("wells", frame, ".parquet", **settings)
    assert site.step("wells") == state, site.cli("status", status=None)


def test_mistake_has_its_rows_its_map_and_a_request_and_needs_one_accept(site):
    site.configure(
        wells={"source": "incoming/wells.parquet"},
        sizes={"measure": "wells"},
        deep={"sql": "SELECT * FROM wells", "inputs": ["wells"]},
    )
    site.deliver("wells", FEW)
    site.settle()
    site.deliver("wells", IN_FEET)
    told = " ".join(site.settle(status=1).split())
    before, after = FEW["depth"][0], IN_FEET["depth"][0]
    assert 'rejected (content). The column "depth" has been multiplied by 3.28084' in told
    assert f"Row 1 had {before}, and now has {after:.15g}" in told
    assert site.read("wells")["depth"][0] == before

    (file,) = site.root.glob(".spatial-assets/quarantine/wells/*/offending.gpkg")
    assert [*geopandas.read_file(file)["reason"]] == ["has a value in another unit (depth)"] * 200
    site.cli("evidence", "wells", "-o", site.root / "page.html")
    page = (site.root / "page.html").read_text()
    assert ("in its former unit" in page, "The records concerned (200)" in page) == (True, True)

    site.cli("accept", "wells")
    site.settle()
    assert [site.read(name)["depth"][0] for name in ("sizes", "deep")] == [after] * 2


def test_missing_ground_is_drawn_and_kept_as_points(site):
    deliver(site, FEW)
    deliver(site, WEST, "rejected")
    (folder,) = site.root.glob(".spatial-assets/quarantine/wells/*")
    assert "Where records are missing" in (folder / "map-1.svg").read_text()
    missing = geopandas.read_file(folder / "offending.gpkg", layer="faults_content")
    assert (len(missing), missing.geometry.x.min() > 7.2) == (len(FEW) - len(WEST), True)


def smoothly_shifted(frame):
    return moved(frame, lambda xy: xy + 0.004 + 0.001 * np.sin(8 * xy[:, ::-1]))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda frame: frame.assign(depth=frame["depth"] * 10),
        lambda frame: pd.concat([frame, frame]),
        smoothly_shifted,
    ],
    ids=["unit", "doubled", "shifted"],
)
@pytest.mark.slow_cases
def test_setting_that_is_advised_after_two_accepts_ends_the_stops(site, spoil):
    deliver(site, frame := FEW)
    for _ in range(2):
        deliver(site, frame := spoil(frame), "rejected")
        assert "ends these stops" not in site.cli("status", status=1)
        site.cli("accept", "wells")
        assert site.step("wells") == "ok"

    deliver(site, frame := spoil(frame), "rejected")
    told = " ".join(site.cli("status", status=1).split())
    (setting,) = re.findall(r"behaves, `(.*?)` in layers.yaml ends these stops", told)
    site.configure(wells=yaml.safe_load(setting))
    assert site.step("wells") == "ok"
    deliver(site, spoil(frame))


def test_mend_of_an_accepted_mistake_needs_no_accept(site):
    deliver(site, FEW)
    deliver(site, IN_FEET, "rejected")
    site.cli("accept", "wells")
    assert site.step("wells") == "ok"
    deliver(site, IN_FEET[1:])
    deliver(site, FEW[2:])


def test_what_was_once_missing_may_not_go_missing_again(site):
    deliver(site, WEST.assign(flow=WEST["flow"].where(WEST.index % 9 == 0)))
    deliver(site, FEW)
    deliver(site, WEST, "rejected")
    deliver(site, FEW.assign(flow=FEW["flow"].where(FEW.index % 9 == 0)), "rejected")


def test_live_feed_is_not_stopped_for_behaving_as_it_always_has(site):
    for start in (0, 40, 80):  # a fifth of the rows go each time, and others come
        now = WELLS[start : start + 200]
        deliver(site, now.assign(flow=now["flow"].where(now.index % 10 >= start / 25)))
    west = now[now.geometry.x < 7.2]
    deliver(site, west.assign(flow=west["flow"].where(west.index % 10 == 0)))
    deliver(site, west.assign(depth=west["depth"] / 0.3048), "rejected")


def test_feed_that_always_loses_one_part_of_its_area_is_stopped_only_twice(site):
    west_to_east = WELLS.iloc[WELLS.geometry.x.argsort()]
    deliver(site, west_to_east)
    for lost in (150, 300):
        deliver(site, west_to_east[lost:], "rejected")
        site.cli("accept", "wells")
        assert site.step("wells") == "ok"
    deliver(site, west_to_east[450:])


def test_edit_of_the_layers_own_settings_is_no_mistake_of_the_publishers(site):
    deliver(site, FEW)
    exchanged = {"depth": "flow", "flow": "depth", "name": "name", "use": "use"}
    deliver(site, FEW[1:], columns=exchanged, where="ST_X(geometry) < 7.2")


def test_rows_that_were_set_aside_do_not_put_the_baseline_out_of_step(site):
    with_stray = moved(FEW, lambda xy: np.vstack([[0, 0], xy[1:]]))
    deliver(site, with_stray, quarantine_up_to=0.1)
    deliver(site, with_stray[:-1])
    deliver(site, with_stray.assign(depth=IN_FEET["depth"]), "rejected")
    assert "Row 2 had" in site.cli("status", status=1)


def test_baseline_whose_file_is_lost_is_restored_to_be_compared(site):
    deliver(site, FEW)
    next(site.root.glob(".spatial-assets/versions/wells/*/data.parquet")).unlink()
    deliver(site, IN_FEET, "rejected")


def test_heights_that_break_the_promise_of_crs_are_stopped_from_the_first(site):
    deliver(site, with_heights(ON_GRID, HEIGHTS, FEET), "rejected", crs=METRES)
    assert "(ftUS), in US survey foot, but NAVD88 height, in metre was promised" in " ".join(
        site.cli("status", status=1).split()
    )
    deliver(site, with_heights(ON_GRID, HEIGHTS, METRES))


def test_another_vertical_datum_stops_only_heights_that_changed_with_it(site):
    deliver(site, with_heights(ON_GRID, HEIGHTS, METRES))
    deliver(site, with_heights(ON_GRID, HEIGHTS + 46, "EPSG:25832+7837"), "rejected")
    deliver(site, with_heights(ON_GRID, HEIGHTS, "EPSG:25832+7837"))


def test_neither_parts_nor_a_union_mix_two_units_of_height(site):
    site.deliver("north", with_heights(ON_GRID[:9], 100, METRES))
    site.deliver("south", with_heights(ON_GRID[9:18], 328, FEET))
    site.configure(
        sizes={"measure": "south"},
        both={"union": ["north", "sizes"]},
        parts={"source": "incoming/*.gpkg", "matches": "all"},
    )
    told = " ".join(site.settle(status=2).split())
    assert "Its parts have different heights (north: NAVD88 height, in metre; sizes:" in told
    assert "The delivery's parts disagree on the CRS" in told
    assert (site.versions()["both"], site.versions()["parts"]) == (None, None)


def test_exports_keep_the_vertical_crs_and_geojson_has_metres(site):
    feet = with_heights(ON_GRID, HEIGHTS / 0.3048006096, FEET)
    site.deliver("wells", feet, exports=["gpkg", "geojson", "fgb"], export_crs=FEET)
    site.settle()
    for suffix in ("gpkg", "fgb"):
        exported = geopandas.read_file(site.root / "published" / f"wells.{suffix}")
        assert (exported.crs, exported.geometry.z.max()) == (feet.crs, feet.geometry.z.max())
    features = json.loads((site.root / "published" / "wells.geojson").read_text())["features"]
    assert [each["geometry"]["coordinates"][2] for each in features] == pytest.approx(HEIGHTS)

    refusal = site.cli("export", "wells", "--crs", METRES, "-o", site.root / "a.gpkg", status=2)
    assert "Heights are never transformed" in " ".join(refusal.split())
    flat = site.cli("export", "wells", "--crs", 25832, "-o", site.root / "a.gpkg")
    assert "Its heights came as NAVD88 height (ftUS)" in " ".join(flat.split())


def test_examples_in_the_manual(site):
    in_metres = FEW.assign(depth=np.arange(20.0, 220))
    site.deliver("wells", in_metres)
    site.settle()
    site.deliver("wells", in_metres.assign(depth=(in_metres["depth"] * 3.28084).round(1)))
    assert_shows(example("content.md", "wells: rejected"), site.settle(status=1))

    readings = yaml.safe_load(example("content.md", "allow_content"))["readings"]
    site.layers.clear()
    site.configure(readings=readings)
    site.deliver("readings", FEW.assign(level=FEW["depth"]))
    site.settle()
    site.deliver("readings", pd.concat([FEW.assign(level=FEW["depth"] * 100)] * 2))
    assert "`allow_content` permits that" in " ".join(site.cli("run").split())


def test_each_kind_of_mistake_is_a_metric_while_it_stops_the_layer(site):
    deliver(site, FEW)
    deliver(site, IN_FEET.assign(flow=FEW["flow"] * 1000), "rejected")
    assert scrape(site).value("spatial_assets_content_mistakes", kind="changed_unit") == 2
    deliver(site, FEW[1:])
    assert not scrape(site).nonzero("spatial_assets_content_mistakes")


def test_query_or_function_keeps_the_vertical_crs_only_with_the_heights_themselves(site):
    site.deliver("feet", with_heights(ON_GRID, HEIGHTS / 0.3048006096, FEET))
    site.deliver("depths", with_heights(ON_GRID, -HEIGHTS, "EPSG:25832+6357"), exports="geojson")
    (site.root / "jobs.py").write_text(
        "def metres(feet):\n"
        "    flat = feet.geometry.force_2d()\n"
        "    return feet.set_geometry(flat.force_3d(feet.geometry.z * 0.3048006096))\n"
    )
    site.configure(
        same={"sql": "SELECT * FROM feet", "inputs": "feet", "crs": 25832, "exports": "geojson"},
        converted={"python": "jobs:metres", "inputs": "feet", "exports": "geojson"},
    )
    site.settle()
    for name in ("same", "converted", "depths"):
        exported = geopandas.read_file(site.root / "published" / f"{name}.geojson")
        assert [*exported.geometry.z] == pytest.approx(HEIGHTS), name


@pytest.mark.parametrize(
    ("before", "after", "state"),
    [(METRES, FEET, "rejected"), (FEET, 25832, "rejected"), (METRES, 25832, "ok")],
)
def test_same_heights_may_not_come_to_mean_another_unit(site, before, after, state):
    deliver(site, with_heights(ON_GRID, HEIGHTS, before))
    deliver(site, with_heights(ON_GRID, HEIGHTS, after), state)
