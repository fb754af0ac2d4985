"""A decision covers what the person saw and meant, and nothing else."""

import numpy as np
import pytest
import shapely

from spatial_assets.demo import town
from spatial_assets.pipeline.incidents.audit import audit
from tests.support.shapes import relabelled, spliced

STATIONS = town.stations().to_crs(4326)
OLD_DATUM = town.mislabelled(STATIONS, really=4277)
WITH_ORIGIN = STATIONS.set_geometry([shapely.Point(0, 0), *STATIONS.geometry[1:]], crs=4326)


def publish(site, delivery, suffix=".gpkg", status=0, **settings):
    site.deliver("stations", delivery, suffix, **settings)
    return site.settle(status=status)


def as_csv(site, layer, **settings):
    (site.root / "incoming").mkdir(parents=True, exist_ok=True)
    table = layer.drop(columns="geometry").assign(x=layer.geometry.x, y=layer.geometry.y)
    table.to_csv(site.root / "incoming" / "stations.csv", index=False)
    site.configure(stations={"source": "incoming/stations.csv", **settings})


def test_recalled_positions_in_other_bytes_wait_for_a_person(site):
    publish(site, OLD_DATUM)
    site.cli("recall", "stations")
    next_night = OLD_DATUM.sample(frac=1, random_state=1).assign(exported=2)
    as_csv(site, next_night.set_geometry(next_night.set_precision(1e-6)), crs=4326)
    output = site.settle(status=1)
    assert (
        "rejected (recalled). It repeats the positions of about 120 rows that came with" in output
    )
    assert "accept stations --arrival 2" in output
    assert site.states() == {"stations": "recalled"}
    as_csv(site, STATIONS)
    site.settle()
    assert site.status()["incidents"] == []


def test_repeat_waits_even_after_its_version_is_pruned_and_an_accept_ends_that(site):
    site.settings["keep_versions"] = 1
    publish(site, STATIONS[:100])
    site.settings["keep_versions"] = 2
    publish(site, STATIONS[:105])
    site.cli("recall", "stations")
    site.settle()
    for count in (99, 98):
        publish(site, STATIONS[:count])
    assert [v["pruned"] for v in site.history("stations")["versions"] if v["recalled"]] == [True]
    assert "rejected (recalled)" in publish(site, STATIONS[1:105], status=1)
    site.cli("accept", "stations")
    site.settle()
    publish(site, STATIONS[2:105])
    assert len(site.read("stations")) == 103


@pytest.mark.parametrize("reordered", [False, True])
def test_recall_covers_earlier_exports_of_the_same_features(site, reordered):
    publish(site, STATIONS[:100])
    good = site.versions()
    publish(site, STATIONS[::-1] if reordered else STATIONS)
    publish(site, STATIONS)
    assert len(site.history("stations")["versions"]) == 3
    site.cli("recall", "stations")
    site.settle()
    assert site.versions() == good
    site.cli("accept", "stations")
    assert not any(version["recalled"] for version in site.history("stations")["versions"])


def test_recalled_build_does_not_come_back_by_an_edit_that_changes_nothing(site):
    publish(site, STATIONS)
    site.configure(sizes={"measure": "stations"})
    site.settle()
    site.cli("recall", "sizes")
    assert "sizes: rejected (recalled)" in publish(site, STATIONS, status=1)


def test_accept_of_a_dropped_column_does_not_publish_misplaced_rows(site):
    publish(site, STATIONS, quarantine_up_to=0.05)
    spoiled = spliced(STATIONS, WITH_ORIGIN, [0])
    spoiled.loc[1, "geometry"] = shapely.Point(STATIONS.geometry[1].y, STATIONS.geometry[1].x)
    assert "rejected (schema)" in publish(site, spoiled.drop(columns="docks"), status=1)
    site.cli("accept", "stations")
    site.settle()
    assert site.read("stations")["station"].tolist() == list(range(3, 121))


def test_accept_does_not_cover_what_an_edit_brings_to_light(site):
    publish(site, STATIONS)
    publish(site, STATIONS[:40], status=1)
    site.cli("accept", "stations")
    site.configure(stations={"extent": [-1.3, 52.45, -1.19, 52.56]})
    assert "rejected (outside_expected)" in site.settle(status=1)
    findings = site.status()["incidents"][0]["subject"]["findings"]
    site.cli("accept", "stations", "--arrival", 2, "--findings", findings)
    site.settle()
    site.configure(stations={"extent": [-1.3, 52.45, -1.21, 52.56]})
    assert "rejected (outside_expected)" in site.settle(status=1)


def test_accept_of_a_new_label_does_not_cover_its_being_wrong(site):
    publish(site, STATIONS, crs=4326)
    assert "rejected (crs_changed)" in publish(site, relabelled(STATIONS, 4277), status=1)
    site.cli("accept", "stations")
    assert "rejected (displaced)" in site.settle(status=1)


def test_accepted_row_passes_audits_and_the_layers_below_on_every_later_day(site):
    publish(site, STATIONS)
    site.configure(sizes={"measure": "stations"}, again={"measure": "sizes"})
    publish(site, WITH_ORIGIN, status=1)
    site.cli("accept", "stations")
    for delivery in (None, WITH_ORIGIN[:-1]):
        site.settle() if delivery is None else publish(site, delivery)
        assert all(audit(site.project, name)[1].passed for name in site.layers)
    site.configure(stations={"max_loss": 0.4})
    site.settle()
    assert (len(site.read("again")), site.status()["incidents"]) == (119, [])


def test_change_of_crs_is_challenged_each_time_and_can_be_taken_back(site):
    as_csv(site, STATIONS.to_crs(32630), crs=32630)
    site.settle()
    first = site.versions()
    site.configure(stations={"crs": 32631})
    output = site.settle(status=1)
    assert "rejected (displaced). 120 of 120 features lie 406 km" in output
    assert "Or, if `crs` was changed by mistake:" in output
    assert audit(site.project, "stations")[1].passed
    assert site.versions() == first

    site.cli("accept", "stations")
    site.settle()
    assert [version["recalled"] for version in site.history("stations")["versions"]] == [
        False,
        True,
    ]
    site.configure(stations={"crs": 32630})
    site.settle(status=1)
    site.cli("accept", "stations")
    site.settle()
    assert site.versions() == first


def test_version_under_an_earlier_crs_can_be_rolled_back_to(site):
    as_csv(site, STATIONS.to_crs(27700), crs=27700)
    site.settle()
    first = site.versions()
    as_csv(site, STATIONS[:100].to_crs(32630), crs=32630)
    site.settle()
    site.cli("recall", "stations")
    site.settle()
    assert site.versions() == first
    assert audit(site.project, "stations")[1].passed


def test_extent_added_after_a_first_delivery_still_names_its_true_zone(site):
    publish(site, relabelled(STATIONS.to_crs(32630), 32631))
    site.configure(stations={"extent": [-1.3, 52.45, -1.1, 52.56]})
    assert "repair stations --crs EPSG:32630" in site.settle(status=1)


@pytest.mark.parametrize("options", [["--crs", "EPSG:27700"], ["--swap-axes", "--dry-run"]])
def test_repair_that_would_be_rejected_leaves_a_healthy_layer_alone(site, options):
    publish(site, STATIONS, extent=[-1.3, 52.45, -1.1, 52.56])
    assert "It would then be rejected" in site.cli("repair", "stations", *options, status=2)
    assert (site.ledger_rows()["decisions"], site.states()) == (0, {"stations": "ok"})


def test_repair_may_be_the_first_of_two_decisions(site):
    publish(site, STATIONS)
    publish(site, town.mislabelled(STATIONS.drop(columns="docks"), really=3857), status=1)
    assert "still be rejected (schema)" in site.cli("repair", "stations", "--crs", "3857")
    site.settle(status=1)
    site.cli("accept", "stations")
    site.settle()
    np.testing.assert_allclose(site.read("stations").get_coordinates(), STATIONS.get_coordinates())


def test_repair_back_to_a_recalled_reading_is_refused(site):
    publish(site, OLD_DATUM)
    site.cli("recall", "stations")
    assert "which was recalled" in site.cli("repair", "stations", "--crs", "4326", status=2)


def test_new_reading_of_recalled_bytes_that_mends_nothing_does_not_bring_them_back(site):
    for docks in (STATIONS["docks"], -1):
        as_csv(site, STATIONS.assign(name="Café", docks=docks), crs=4326)
        site.settle()
    site.cli("recall", "stations")
    site.settle()
    assert "where they were" in site.cli("repair", "stations", "--crs", "4258", status=2)
    site.configure(stations={"encoding": "cp1252"})
    assert 'It repeats the values of "docks"' in site.settle(status=1)
    assert site.read("stations")["docks"].min() > 0


def test_repair_may_not_move_a_layer_away_from_its_earlier_good_versions(site):
    for count in (120, 117):
        publish(site, OLD_DATUM[:count])
    assert "recall --since" in site.cli("repair", "stations", "--crs", "4277", status=2)
    site.cli("recall", "stations", "--since", site.history("stations")["versions"][-1]["version"])
    site.cli("repair", "stations", "--crs", "4277")
    site.settle()


def test_one_rejection_shows_both_a_displacement_and_a_repeat(site):
    publish(site, STATIONS)
    publish(site, OLD_DATUM, status=1)
    for decision in ("accept", "recall"):
        site.cli(decision, "stations")
        site.settle()
    output = publish(site, OLD_DATUM[1:], status=1)
    assert "rejected (displaced)" in output
    assert "It repeats the positions" in output


def test_recalled_positions_wait_under_a_new_name_too(site):
    publish(site, OLD_DATUM)
    site.cli("recall", "stations")
    site.settle(status=1)
    site.layers.clear()
    site.deliver("docks", OLD_DATUM.assign(docks=0))
    assert "It repeats the positions" in site.settle(status=1)


def test_repair_knows_a_recalled_version_in_which_a_column_stayed_text(site):
    def deliver(layer, code):
        table = layer.get_coordinates().set_axis(["lon", "lat"], axis=1).assign(code=code)
        table.to_csv(site.root / "stations.csv", index=False)

    site.configure(stations={"source": "stations.csv"})
    deliver(STATIONS, "A1")
    site.settle()
    deliver(OLD_DATUM, "1")
    site.settle(status=1)
    site.cli("repair", "stations", "--crs", 4277)
    site.settle()
    recalled = site.versions()["stations"]
    site.cli("recall", "stations")
    site.settle(status=None)
    told = site.cli("repair", "stations", "--crs", 4277, status=2)
    assert f"That gives version {recalled} again" in told


def test_accept_decides_each_of_several_layers_by_itself(site):
    for count in (120, 30):
        for name in ("east", "west"):
            site.deliver(name, town.stations(count))
        site.deliver("wards", town.wards())
        site.settle(status=None)
    assert "give one layer" in site.cli("accept", "east", "west", "--arrival", 2, status=2)
    site.cli("accept", "east", "wards", "west", status=2)
    site.settle()
    assert len(site.read("east")) == len(site.read("west")) == 30
