"""A delivery becomes a version, or is blocked and leaves everything as it was."""

import json
import os
import subprocess

import geopandas
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import shapely

from spatial_assets.demo import town
from tests.support.servers import program
from tests.support.shapes import BOWTIE, SQUARE, frame, moved, relabelled, spliced

STATIONS = town.stations().to_crs(4326)
IN_MERCATOR = town.mislabelled(STATIONS, really=3857)


def quarantined(site, name="stations"):
    return max((site.root / ".spatial-assets" / "quarantine" / name).iterdir())


def test_published_file_is_geoparquet_in_degrees_with_a_bbox_covering(site):
    site.deliver("wards", town.wards(), ".zip")
    assert "wards: published version" in site.cli("run")
    path = site.root / "published" / "wards.parquet"
    geo = json.loads(pq.read_schema(path).metadata[b"geo"])
    assert (geo["version"], geo["columns"]["geometry"]["geometry_types"]) == ("1.1.0", ["Polygon"])
    published, expected = geopandas.read_parquet(path), town.wards().to_crs(4326)
    assert published.crs == "EPSG:4326"
    assert published.normalize().geom_equals_exact(expected.normalize(), 1e-9).all()
    assert len(geopandas.read_parquet(path, bbox=expected.geometry[0].centroid.bounds)) < len(
        expected
    )
    (entry,) = site.history("wards")["versions"]
    assert (entry["source_crs"], entry["features"], len(entry["source_hash"])) == (
        "EPSG:27700",
        9,
        64,
    )


@pytest.mark.slow_cases
def test_rejected_delivery_leaves_published_version_untouched(any_ledger_site):
    site = any_ledger_site
    site.deliver("stations", STATIONS, ".geojson", exports=["gpkg", "fgb"])
    site.settle()
    before = site.published()
    delivery = site.deliver("stations", spliced(STATIONS, IN_MERCATOR, np.arange(100, 120)))
    output = site.cli("run", status=1)
    assert "stations: rejected (out_of_domain). 20 of 120" in output
    assert "repair stations --crs EPSG:3857" in output
    assert (site.published(), site.states()) == (before, {"stations": "rejected"})
    assert (quarantined(site) / "delivery" / delivery.name).read_bytes() == delivery.read_bytes()
    offending = geopandas.read_file(quarantined(site) / "offending.gpkg")
    assert offending["station"].tolist() == offending["row"].tolist() == list(range(101, 121))

    site.deliver("stations", STATIONS[1:])
    site.settle()
    assert site.status()["incidents"] == []


@pytest.mark.parametrize("delivery", [STATIONS, IN_MERCATOR], ids=["good", "bad"])
@pytest.mark.slow_cases
def test_unchanged_input_makes_no_new_file_or_ledger_row(site, delivery):
    path = site.deliver("stations", delivery, exports=["gpkg"])
    site.settle(status=None)

    def traces():
        kept = [
            f
            for top in ("published", ".spatial-assets/versions", ".spatial-assets/quarantine")
            for f in (site.root / top).rglob("*")
        ]
        return site.ledger_rows(), {file: file.stat().st_mtime_ns for file in kept}

    before = traces()
    site.settle(status=None)
    os.utime(path)
    site.settle(status=None)
    assert traces() == before


@pytest.mark.slow_cases
def test_after_deliveries_a_b_a_it_is_a_that_is_published(any_ledger_site):
    site = any_ledger_site
    path = site.deliver("stations", STATIONS)
    first = path.read_bytes()
    site.settle()
    version, published = site.versions(), site.published()
    site.deliver("stations", STATIONS[5:])
    site.settle()
    assert site.versions() != version
    path.write_bytes(first)
    site.settle()
    assert (site.versions(), site.published()) == (version, published)
    assert [row["of"] for row in site.history("stations")["judgements"]] == [
        "arrival 3",
        "arrival 2",
        "arrival 1",
    ]


def test_invalid_geometry_blocks_until_it_is_repaired(site):
    site.deliver("plots", frame([SQUARE, BOWTIE, None]))
    output = site.settle(status=1)
    assert "row 2: Self-intersection at 10.005000, 50.005000" in output
    assert "`invalid: repair`" in output
    assert "cannot be accepted" in site.cli("accept", "plots", status=2)
    site.configure(plots={"invalid": "repair"})
    site.settle()
    assert site.read("plots").geom_type.fillna("none").tolist() == [
        "Polygon",
        "MultiPolygon",
        "none",
    ]
    report = site.history("plots")["versions"][0]["report"]
    assert (report["repaired_rows"], report["tally"]["without_geometry"]) == ([2], 1)


def test_quarantine_up_to_publishes_the_rest_and_accounts_for_each_row(site):
    spoiled = spliced(STATIONS, IN_MERCATOR, [4])
    spoiled.loc[9, "geometry"] = shapely.affinity.translate(BOWTIE, -11.2, 2.5)
    site.deliver("stations", spoiled, quarantine_up_to=0.01)
    site.settle(status=1)
    site.configure(stations={"quarantine_up_to": "2%"})
    assert "118 features from EPSG:4326, 2 set aside" in site.cli("run")
    folder = site.history("stations")["judgements"][0]["quarantine"]
    aside = geopandas.read_file(f"{folder}/offending.gpkg")
    assert [reason.split()[0] for reason in aside["reason"]] == [
        "out_of_domain:",
        "Self-intersection",
    ]
    assert (
        sorted([*aside["station"], *site.read("stations")["station"]])
        == STATIONS["station"].tolist()
    )


def test_displaced_rows_stay_set_aside_on_later_days_and_under_new_settings(site):
    site.deliver("stations", STATIONS, quarantine_up_to=0.1)
    site.settle()
    spoiled = spliced(STATIONS, STATIONS.to_crs(4277), np.arange(8))
    for day, settings in ((1, {}), (1, {"max_loss": 0.4}), (2, {}), (3, {})):
        if settings:
            site.configure(stations=settings)
        else:
            site.deliver("stations", spoiled.assign(day=day))
        site.settle()
        assert site.read("stations")["station"].min() == 9
    site.cli("repair", "stations", "--crs", "EPSG:4277")
    site.settle()
    assert len(site.read("stations")) == 120


DIFFERENT = {
    "completeness": STATIONS[:50],
    "schema": STATIONS.drop(columns="docks"),
    "displaced": moved(STATIONS, lambda xy: xy + 0.002),
}


@pytest.mark.parametrize("reason", DIFFERENT)
@pytest.mark.slow_cases
def test_accept_passes_one_delivery_that_differs_from_the_last(site, reason):
    site.deliver("stations", STATIONS)
    site.settle()
    site.deliver("stations", DIFFERENT[reason])
    output = site.settle(status=1)
    assert f"rejected ({reason})" in output
    assert "accept stations" in output
    site.cli("accept", "stations")
    site.settle()
    assert site.read("stations").shape == DIFFERENT[reason].shape
    site.deliver("stations", DIFFERENT[reason][:10])
    site.settle(status=1)


@pytest.mark.parametrize(
    "delivery", [IN_MERCATOR, relabelled(STATIONS, 27700), relabelled(STATIONS, None)]
)
def test_accept_cannot_pass_impossible_coordinates(site, delivery):
    site.deliver("stations", delivery, ".parquet")
    assert "accept stations" not in site.settle(status=1)
    assert "cannot be accepted" in site.cli("accept", "stations", status=2)


def test_empty_or_shrunken_delivery_passes_only_by_setting(site):
    site.deliver("stations", STATIONS, ".geojson", max_loss=0.9, exports=["gpkg", "fgb"])
    site.settle()
    site.deliver("stations", STATIONS[:20])
    site.settle()
    site.deliver("stations", STATIONS[:0])
    assert "The new data is empty" in site.settle(status=1)
    site.configure(stations={"allow_empty": True})
    site.settle()
    assert site.read("stations").empty


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        ([1.5, 2.5], [1, 2], 0),
        ([1, 2], [1.5, 2], 0),
        ([1, 2], [None, None], 0),
        ([None, None], [1, 2], 0),
        ([1, 2], ["a", "b"], 1),
        ([True, False], [1.5, 2], 1),
    ],
)
@pytest.mark.slow_cases
def test_schema_lets_inferred_types_and_new_columns_through(site, before, after, status):
    site.deliver("plots", frame([SQUARE] * 2, size=before), ".geojson")
    site.settle()
    site.deliver("plots", frame([SQUARE] * 2, size=after, added=[1, 2]))
    assert ('column "size" was' in site.settle(status=status)) == bool(status)


@pytest.mark.slow_cases
def test_old_versions_are_pruned_with_their_snapshots(any_ledger_site):
    site = any_ledger_site
    site.settings["keep_versions"] = 2
    for count in (100, 101, 102, 103):
        site.deliver("stations", STATIONS[:count])
        site.settle()
    assert [version["pruned"] for version in site.history("stations")["versions"]] == [
        False,
        False,
        True,
        True,
    ]
    assert [
        len(list(site.root.glob(f".spatial-assets/{kind}/stations/*")))
        for kind in ("versions", "snapshots")
    ] == [2, 2]


def test_damaged_file_is_restored_and_a_dropped_export_withdrawn_even_after_a_move(site):
    site.deliver("stations", STATIONS, exports=["gpkg"])
    site.settle()
    whole = site.published()["stations.parquet"]
    (site.root / "published" / "stations.parquet").write_bytes(whole[:100])
    assert site.states() == {"stations": "stale"}
    site.settle()
    site.root = site.root.rename(site.root.with_name("moved"))
    site.config = site.root / "layers.yaml"
    site.configure(stations={"exports": None})
    site.settle()
    assert site.published() == {"stations.parquet": whole}


def test_glob_takes_the_newest_match_and_names_the_others(site):
    for age, (name, count) in enumerate([("b", 100), ("c", 90), ("a", 80)]):
        path = town.deliver(STATIONS[:count], site.root / "in" / f"{name}.shp")
        for part in path.parent.glob(f"{name}.*"):
            os.utime(part, (1e9 - age, 1e9 - age))
    site.configure(stations={"source": "in/*", "matches": "newest"})
    assert "Took b.shp, the newest match, and passed over c.shp, a.shp" in site.cli("run")
    assert len(site.read("stations")) == 100


def test_unreadable_layer_is_an_error_and_stops_no_other(site):
    site.deliver("wards", town.wards())
    site.deliver("stations", STATIONS).write_bytes(b"<html>Not found</html>" * 10)
    site.configure(parks={"source": "incoming/parks.gpkg"})
    for _ in range(2):
        output = site.cli("run", status=2)
        assert "stations: error. stations.gpkg is a web page" in output
        assert "parks: error. source: nothing is at incoming/parks.gpkg" in output
    assert list(site.published()) == ["wards.parquet"]
    site.deliver("stations", STATIONS)
    site.deliver("parks", town.wards())
    site.settle()


def test_first_delivery_is_named_from_the_projects_other_layers(site):
    site.deliver("wards", town.wards())
    site.settle()
    site.deliver("stations", relabelled(town.stations(), None), ".parquet")
    output = site.settle(status=1)
    assert "within the project's other layers" in output
    assert "`crs: EPSG:27700`" in output


@pytest.mark.parametrize(
    "name", ["london_boroughs.zip", "london_cycle_hire.geojson", "london_soho_streets.zip"]
)
def test_real_layer_agrees_with_ogr2ogr_within_a_centimetre(site, real_layer, name):
    source, reference = real_layer(name), site.root / "reference.gpkg"
    site.configure(layer={"source": str(source)})
    site.settle()
    opened = f"/vsizip/{source}" if name.endswith("zip") else source
    subprocess.run(
        [program("ogr2ogr"), "-t_srs", "EPSG:4326", "-lco", "FID=reference_row", reference, opened],
        check=True,
        capture_output=True,
    )
    ours, theirs = site.read("layer"), geopandas.read_file(reference)
    apart = np.abs(ours.get_coordinates().to_numpy() - theirs.get_coordinates().to_numpy())
    assert apart.max() * 111_320 < 0.01
    pd.testing.assert_frame_equal(
        ours.drop(columns="geometry"), theirs.drop(columns="geometry"), check_dtype=False
    )


def test_real_invalid_polygons_block_and_are_all_published_with_repair(site, real_layer):
    site.configure(tracts={"source": str(real_layer("ny8_tracts.gpkg"))})
    assert "5 of 281 features are invalid" in site.settle(status=1)
    site.configure(tracts={"invalid": "repair"})
    site.settle()
    tracts = site.read("tracts")
    assert (len(tracts), tracts.is_valid.all(), set(shapely.get_dimensions(tracts.geometry))) == (
        281,
        True,
        {2},
    )
