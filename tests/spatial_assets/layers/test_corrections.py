"""A person's corrections reach every delivery, and the person is told when one no longer fits."""

import geopandas as gpd
import pytest
import shapely
import yaml

from spatial_assets.demo import town
from spatial_assets.pipeline.incidents.audit import audit
from tests.support.manual import example

SURVEYED = shapely.Point(455012, 291020)


def stations(count=120, **docks):
    """Station 52 has no docks. `s17=3` gives station 17 three."""
    layer = town.stations(count)
    for station, value in {"s52": 0, **docks}.items():
        layer.loc[layer["station"] == int(station[1:]), "docks"] = value
    return layer


@pytest.fixture
def corrected(site):
    site.configure(**yaml.safe_load(example("corrections.md", "has_docks"))["layers"])
    site.deliver("stations", stations())
    return site


def assert_is_corrected(layer):
    rows = layer.set_index("station").to_crs(27700)
    assert (rows.loc[17, "docks"], rows.loc[52, "docks"], 40 in rows.index) == (24, 0, False)
    assert rows.geometry[18].distance(SURVEYED) < 0.05


def test_corrections_reach_exports_and_layers_below_in_any_order_of_rows_or_crs(corrected):
    site = corrected
    site.configure(
        stations={"exports": ["gpkg"], "export_crs": 27700}, sizes={"measure": "stations"}
    )
    for delivery in (stations(), stations(130)[::-1], stations(135).to_crs(3857)):
        sent = site.deliver("stations", delivery).read_bytes()
        site.settle()
        exported = gpd.read_file(site.root / "published" / "stations.gpkg")
        for layer in (site.read("stations"), site.read("sizes"), exported):
            assert_is_corrected(layer)
            assert len(layer) == len(delivery) - 1
        snapshots = site.root.glob(".spatial-assets/snapshots/stations/*/*.gpkg")
        assert sent in [snapshot.read_bytes() for snapshot in snapshots]
    assert audit(site.project, "stations")[1].passed
    assert "Warning" not in site.cli("status")


@pytest.mark.parametrize(
    ("delivery", "words"),
    [
        (stations(s17=24), "station 17 is no longer needed"),
        (stations(s17=3), "has since changed: docks was 26, and is now 3"),
        (stations().query("station != 17"), "station 17 matches no row"),
    ],
)
@pytest.mark.slow_cases
def test_warning_says_what_became_of_a_correction(corrected, delivery, words):
    corrected.settle()
    corrected.deliver("stations", delivery)
    assert words in corrected.cli("check", "--project")
    assert words in " ".join(corrected.settle().split())


def test_excuse_covers_only_its_own_row_and_the_rejection_counts_delivered_rows(corrected):
    corrected.deliver("stations", stations(s60=0))
    said = " ".join(corrected.settle(status=1).split())
    assert "1 of 119" in said
    assert "Row 60" in said


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"bikes": 1}, 'names the column "bikes"'),
        ({"docks": "many"}, 'sets "docks" to "many"'),
        ({"geometry": "POINT (-1.2 52.5)"}, "give the correction a `crs`"),
        ({"geometry": "LINESTRING (455012 291020, 455020 291020)"}, "unlike the other rows"),
    ],
)
def test_correction_that_cannot_be_right_is_stopped(site, change, words):
    corrections = [{"key": 17, "set": change, "why": "a slip"}]
    site.deliver("stations", stations(), key="station", corrections=corrections)
    assert words in " ".join(site.settle(status=1).split())
    assert site.published() == {}


def test_file_of_corrections_is_watched_and_removing_it_restores_the_delivery(site):
    site.deliver("stations", stations(), key="station")
    site.settle()
    plain, file = site.versions(), site.root / "fixes.yaml"
    site.configure(stations={"corrections": file.name})
    for docks in (24, 25):
        file.write_text(f"- {{key: 17, set: {{docks: {docks}}}, why: counted}}")
        assert site.states() == {"stations": "stale"}
        site.settle()
        assert site.read("stations").set_index("station").loc[17, "docks"] == docks

    file.write_text("- {key: 17, set: {docks: 26}}")
    assert "fixes.yaml, entry 1: why: this key is required" in site.cli("status", status=2)
    file.write_text("")
    assert "If there are none, write []." in site.cli("status", status=2)
    site.configure(stations={"corrections": None})
    site.settle()
    assert site.versions() == plain


def test_key_is_the_published_column_and_a_value_that_will_not_convert_can_be_set(site):
    layer = town.stations().astype({"docks": str})
    layer.loc[16, "docks"] = "n/a"
    columns = {"id": "station", "docks": {"from": "docks", "type": "integer"}}
    corrections = [{"key": 17, "set": {"docks": 24}, "why": "counted"}]
    site.deliver(
        "stations", layer, key="id", columns=columns, where="station > 5", corrections=corrections
    )
    site.settle()
    assert site.read("stations").set_index("id").loc[17, "docks"] == 24


def test_evidence_page_asks_the_publisher_for_each_change(corrected):
    corrected.settle()
    corrected.cli("evidence", "stations", "-o", page := corrected.root / "page.html")
    for why in ("counted on site in May", "surveyed again", "demolished"):
        assert why in page.read_text()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"key": None}, "finds its rows by the layer's `key`"),
        ({"rules": None}, "is not among the `rules`"),
        ({"corrections": [{"key": 1, "why": "none"}]}, "give either `drop: true`"),
        ({"corrections": [{"key": 1, "drop": True, "why": "gone"}] * 2}, "is given twice"),
    ],
)
def test_mistake_in_the_settings_is_named(corrected, settings, words):
    corrected.configure(stations=settings)
    assert words in corrected.cli("status", status=2)


DROP = [{"key": 9, "drop": True, "why": "a private address"}]


def test_rollback_keeps_a_newer_drop_which_is_not_taken_for_the_recalled_fault(site):
    site.deliver("stations", stations(), key="station", exports=["csv"])
    site.settle()
    site.deliver("stations", stations(s20=1).query("station != 4"), corrections=DROP)
    site.settle()
    recalled = site.versions()["stations"]
    site.cli("recall", "stations")
    site.settle()
    assert {*site.read("stations")["station"]} == {*range(1, 121)} - {9}
    assert len(gpd.read_file(site.root / "published" / "stations.csv")) == 119

    site.cli("accept", "stations", "--version", recalled)
    site.settle()
    assert site.versions() == {"stations": recalled}
    site.cli("recall", "stations", "--version", recalled)
    site.deliver("stations", stations(121))
    site.settle()
    assert len(site.read("stations")) == 120


@pytest.mark.parametrize("is_retired", [False, True])
@pytest.mark.slow_cases
def test_new_correction_reaches_the_served_version_while_a_delivery_is_rejected(site, is_retired):
    site.deliver("stations", stations(), key="station")
    site.settle()
    site.deliver("stations", stations(20))
    site.settle(status=1)
    site.configure(stations={"retired": is_retired})
    site.settle(status=None)
    incidents = [each["id"] for each in site.status()["incidents"]]

    site.configure(stations={"corrections": DROP})
    site.settle(status=None)
    assert len(site.read("stations")) == 119
    assert [each["id"] for each in site.status()["incidents"]] == incidents
    site.configure(stations={"corrections": [{"key": 9, "set": {"bikes": 1}, "why": "a slip"}]})
    assert "does not have the present corrections" in site.settle(status=None)


def test_recall_says_that_it_covers_the_delivery_under_other_corrections(site):
    site.deliver("stations", stations(), key="station")
    for corrections in (None, DROP):
        site.configure(stations={"corrections": corrections})
        site.settle()
    assert "edit the correction instead" in site.cli("recall", "stations", "--dry-run")
