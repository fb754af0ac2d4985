"""Recall, rollback, repair and the rebuilding that follows."""

import shutil
import threading

import geopandas
import numpy as np
import pytest
from geopandas.testing import assert_geodataframe_equal

from spatial_assets import FrozenLayerError
from spatial_assets.demo import town
from spatial_assets.pipeline.decisions import recalling
from spatial_assets.pipeline.refresh import refresh
from tests.support.servers import wait_for
from tests.support.shapes import moved, scatter, spliced, swapped
from tests.support.site import Site

STATIONS = town.stations().to_crs(4326)
OLD_DATUM = town.mislabelled(STATIONS, really=4277)
BELOW = ("placed", "access")


def found(site, stations=STATIONS, wards=None, streets=None):
    site.deliver("stations", stations)
    site.deliver("wards", town.wards() if wards is None else wards)
    site.deliver("streets", town.streets() if streets is None else streets)
    site.configure(
        placed={"join": {"left": "stations", "right": "wards"}},
        access={"nearest": {"left": "placed", "right": "streets"}},
        sizes={"measure": "wards"},
    )
    site.settle()
    return site


def redeliver(site, stations, *words):
    site.deliver("stations", stations)
    site.settle(*words)
    return site.versions()["stations"]


def published_in(output):
    return [line.split(":")[0] for line in output.splitlines() if "published version" in line]


def assert_repair_equals_clean_build(site, clean):
    site.cli("recall", "stations")
    assert "no good version to go back to" in site.settle(status=1)
    assert "It will pass the gate" in site.cli("repair", "stations", "--crs", "EPSG:4277")
    assert published_in(site.cli("run")) == ["stations", *BELOW]
    assert site.last_run_steps() == {"stations", *BELOW}
    for name in BELOW:
        ours, theirs = site.read(name), clean.read(name)
        np.testing.assert_allclose(
            ours.get_coordinates(), theirs.get_coordinates(), rtol=0, atol=1e-7
        )
        np.testing.assert_allclose(
            ours.pop("distance_m") if name == "access" else 0,
            theirs.pop("distance_m") if name == "access" else 0,
            atol=0.01,
        )
        assert ours.drop(columns="geometry").equals(theirs.drop(columns="geometry"))
    assert site.status()["incidents"] == []


@pytest.mark.slow_cases
def test_recall_and_repair_give_what_a_clean_build_gives(any_ledger_site, tmp_path):
    assert_repair_equals_clean_build(
        found(any_ledger_site, OLD_DATUM), found(Site(tmp_path / "clean"))
    )
    timeline = [
        event["what"].split()[0]
        for event in any_ledger_site.history("stations")["incidents"][0]["timeline"]
    ]
    assert timeline == ["Recalled", "Froze", "Repair:", "Unfroze", "Unfroze", "Unfroze", "Closed:"]


def test_recall_and_repair_on_real_layers(site, tmp_path, real_layer):
    names = ("london_cycle_hire.geojson", "london_boroughs.zip", "london_soho_streets.zip")
    stations, *others = (geopandas.read_file(real_layer(name)) for name in names)
    found(site, town.mislabelled(stations, really=4277), *others)
    assert_repair_equals_clean_build(site, found(Site(tmp_path / "clean"), stations, *others))
    assert len(site.read("placed")) == 742


@pytest.mark.slow_cases
def test_recall_freezes_everything_below_and_classes_it(any_ledger_site):
    site = found(any_ledger_site)
    redeliver(site, STATIONS[:80], "placed")
    files = site.published()
    site.cli("recall", "stations")
    frozen = {
        name: layer["state"] for name, layer in site.status()["layers"].items() if layer["frozen"]
    }
    assert frozen == {"stations": "recalled", "placed": "contaminated", "access": "at_risk"}
    tree = site.cli("status", status=1)
    assert "└─ placed" in tree
    assert "80 rows, fallen from 120" in tree
    assert "beyond the range" not in tree
    for name in frozen:
        with pytest.raises(FrozenLayerError):
            site.read(name)
    assert site.step("access") == "at_risk"
    assert site.published() == files


@pytest.mark.slow_cases
def test_rollback_restores_the_earlier_files_and_spares_what_was_only_at_risk(any_ledger_site):
    site = found(any_ledger_site)
    versions, files = site.versions(), site.published()
    redeliver(site, STATIONS[:80], "placed")
    site.cli("recall", "stations")
    output = site.cli("run")
    assert f"stations: rolled back to version {versions['stations']}" in output
    assert published_in(output) == ["placed"]
    assert (site.versions(), site.published(), site.status()["incidents"]) == (versions, files, [])


def test_recalled_version_is_not_published_again_by_any_route(site):
    found(site)
    good = site.versions()["stations"]
    redeliver(site, STATIONS[:80])
    bad = (site.root / "incoming" / "stations.gpkg").read_bytes()
    site.cli("recall", "stations")
    site.settle()
    site.configure(stations={"extent": [-2, 52, 0, 53], "invalid": "repair", "encoding": "utf-8"})
    site.settle()
    assert site.versions()["stations"] == good
    later = redeliver(site, STATIONS[:110])
    (site.root / "incoming" / "stations.gpkg").write_bytes(bad)
    assert "which was recalled" in site.settle(status=1)
    assert site.versions()["stations"] == later


def test_since_recalls_a_stretch_of_versions(site):
    found(site)
    good = site.versions()
    first_bad = redeliver(site, STATIONS[:110])
    redeliver(site, STATIONS[:100])
    assert "no single version" in site.cli("recall", "stations", "--since", "zzzz", status=2)
    site.cli("recall", "stations", "--since", first_bad[:6])
    site.settle()
    assert site.versions() == good


def test_rollback_passes_over_a_version_that_fails_todays_checks(site):
    redeliver(site, swapped(STATIONS))  # nothing shows that of a first delivery
    site.deliver("stations", STATIONS)
    site.settle(status=1)
    site.cli("accept", "stations")
    site.settle()
    files = site.published()
    site.configure(stations={"extent": [-1.3, 52.45, -1.1, 52.56]})
    site.cli("recall", "stations")
    assert "no good version to go back to" in site.settle(status=1)
    assert [each["recalled"] for each in site.history("stations")["versions"]] == [True, True]
    assert site.published() == files


@pytest.mark.parametrize("rolled_back", [False, True])
@pytest.mark.slow_cases
def test_accept_undoes_a_mistaken_recall(site, rolled_back):
    found(site)
    redeliver(site, STATIONS[:100])
    versions = site.versions()
    site.cli("recall", "stations")
    if rolled_back:
        site.settle()
    assert "undid the recall" in site.cli("accept", "stations")
    site.settle()
    assert (site.versions(), site.status()["incidents"]) == (versions, [])


def test_recalled_version_is_no_baseline_for_the_redelivery(site):
    found(site, OLD_DATUM)
    site.deliver("stations", STATIONS)
    assert "rejected (displaced)" in site.settle(status=1)
    site.cli("recall", "stations")
    assert published_in(site.cli("run")) == ["stations", *BELOW]


def test_rejection_freezes_nothing_and_other_inputs_still_flow(site):
    found(site)
    site.deliver("stations", OLD_DATUM)
    site.deliver("wards", town.wards().assign(ward=lambda wards: wards["ward"].str.upper()))
    assert set(published_in(site.cli("run", status=1))) == {"wards", "sizes", *BELOW}
    assert site.read("access")["ward"].str.isupper().all()
    assert not any(layer["frozen"] for layer in site.status()["layers"].values())


@pytest.mark.slow_cases
def test_build_in_flight_publishes_nothing_from_an_input_recalled_meanwhile(any_ledger_site):
    site = any_ledger_site
    site.deliver("stations", STATIONS)
    site.settle()
    site.configure(copy={"python": "slow:copy", "inputs": ["stations"]})
    started, go = site.root / "started", site.root / "go"
    (site.root / "slow.py").write_text(
        f"import os, time\ndef copy(layer):\n    os.mkdir({str(started)!r})\n"
        f"    while not os.path.exists({str(go)!r}):\n        time.sleep(0.02)\n    return layer\n"
    )
    outcomes = []
    build = threading.Thread(
        target=lambda: outcomes.append(refresh(site.project, "copy")), daemon=True
    )
    build.start()
    wait_for(started.exists, "the build to start")
    recalling.recall(site.project, "stations", since=None, who="a test")
    go.touch()
    build.join()
    assert outcomes[0].state("copy") == "at_risk"
    assert list(site.published()) == ["stations.parquet"]
    assert not list(site.root.glob(".spatial-assets/versions/copy/*"))


PACIFIC = scatter(120, (-170, 10, -150, 20))


@pytest.mark.parametrize(
    ("good", "spoil", "options"),
    [
        (STATIONS, lambda layer: layer.to_crs(3857), ["--crs", "EPSG:3857"]),
        (STATIONS, lambda layer: layer.to_crs(4277), ["--crs", "EPSG:4277"]),
        (STATIONS, swapped, ["--swap-axes"]),
        (PACIFIC, lambda layer: moved(layer, lambda xy: xy % 360), ["--wrap"]),
    ],
)
@pytest.mark.slow_cases
def test_repair_changes_only_the_offending_rows_of_only_that_delivery(site, good, spoil, options):
    site.deliver("stations", good)
    site.settle()
    site.deliver("stations", spliced(good, spoil(good), np.arange(0, 120, 6)))
    assert f"repair stations {' '.join(options)} --arrival 2\n" in site.settle(status=1)
    assert "20 of 120 rows" in site.cli("repair", "stations", *options)
    site.settle()
    np.testing.assert_allclose(
        site.read("stations").get_coordinates(), good.get_coordinates(), rtol=0, atol=1e-7
    )
    site.deliver("stations", spliced(good, spoil(good), np.arange(1, 120, 6)))
    site.settle(status=1)


def test_wrong_repair_is_refused_and_a_dry_run_records_nothing(site):
    found(site)
    files = site.published()
    site.deliver("stations", town.mislabelled(STATIONS, really=3857))
    site.settle(status=1)
    assert "rejected" in site.cli("repair", "stations", "--crs", "EPSG:3395", status=2)
    assert "--crs EPSG:3857" in site.settle(status=1)
    site.cli("repair", "stations", "--crs", "3857", "--dry-run")
    site.settle(status=1)
    assert site.published() == files
    site.cli("repair", "stations", "--crs", "3857")
    site.settle()


def test_repair_of_a_published_delivery_recalls_the_version_it_replaces(site):
    found(site, OLD_DATUM)
    site.cli("repair", "stations", "--crs", "EPSG:4277")
    site.settle()
    assert [version["recalled"] for version in site.history("stations")["versions"]] == [
        False,
        True,
    ]
    assert set(site.states().values()) == {"ok"}


def test_derived_layer_is_never_patched(site):
    assert "never patched" in found(site).cli("repair", "placed", "--swap-axes", status=2)


@pytest.mark.parametrize("really", [3857, 4277])
@pytest.mark.slow_cases
def test_override_stands_until_the_publisher_mends_the_export(site, really):
    override = {"declared": "EPSG:4326", "actual": f"EPSG:{really}"}
    for count in (110, 120):
        site.deliver("stations", town.mislabelled(STATIONS[:count], really), override=override)
        site.settle()
    assert_geodataframe_equal(site.read("stations"), STATIONS, check_less_precise=True)
    site.deliver("stations", STATIONS)
    output = site.settle(status=1)
    assert "remove `override`" in output
    assert "repair stations" not in output
    site.deliver("stations", STATIONS.to_crs(really))
    assert "export, remove `override` from layers.yaml" in site.cli("run")


def test_build_that_would_repeat_a_recalled_one_is_not_passed_off_as_up_to_date(site):
    site.deliver("stations", STATIONS[:100])
    site.configure(sizes={"measure": "stations"})
    site.settle()
    redeliver(site, STATIONS)
    path = site.root / "incoming" / "stations.gpkg"
    recalled_input = path.read_bytes()
    site.cli("recall", "sizes")
    redeliver(site, STATIONS[:90])
    path.write_bytes(recalled_input)
    assert "sizes: rejected (recalled)" in site.settle(status=1)
    site.cli("accept", "sizes")
    site.settle()
    assert len(site.read("sizes")) == 120


def test_accept_asks_which_is_meant_when_there_is_a_rejection_and_a_recall(site):
    redeliver(site, STATIONS)
    site.deliver("stations", STATIONS[:3])
    site.settle(status=1)
    site.cli("recall", "stations")
    choices = "accept stations --arrival 2", f"--version {site.versions()['stations']}"
    assert choices[1] in site.cli("status", status=1)
    refusal = site.cli("accept", "stations", status=2)
    assert all(choice in refusal for choice in choices)
    site.cli("accept", "stations", "--only", "recall")
    site.settle(status=1)
    assert len(site.read("stations")) == 120


def test_recalls_are_undone_one_at_a_time(site):
    versions = [redeliver(site, STATIONS[:count]) for count in (100, 110, 120)]
    steps = (("recall", 2, 1), ("recall", 1, 0), ("accept", 1, 1), ("accept", 2, 2))
    for word, named, expected in steps:
        site.cli(word, "stations", "--version", versions[named])
        site.settle()
        assert site.versions()["stations"] == versions[expected]


def test_mistaken_repair_is_undone_by_repairing_it_back(site):
    first = redeliver(site, STATIONS)
    for crs in ("EPSG:4277", "EPSG:4326"):
        assert "moves the rows by 111 m" in site.cli("repair", "stations", "--crs", crs)
        site.settle()
    assert site.versions()["stations"] == first


def test_recall_for_garbled_text_is_mended_by_the_right_encoding_and_an_accept(site):
    site.deliver("stations", STATIONS.assign(name="Köln"), ".geojson", encoding="latin-1")
    site.settle()
    site.cli("recall", "stations")
    site.configure(stations={"encoding": "utf-8"})
    site.settle(status=1)  # nothing shows that it was not the positions that were recalled
    site.cli("accept", "stations", "--only", "delivery")
    site.settle()
    assert site.read("stations")["name"][0] == "Köln"


def test_renaming_a_layer_does_not_shake_off_its_recall(site):
    redeliver(site, STATIONS)
    site.cli("recall", "stations")
    site.configure(docks=site.layers.pop("stations"))
    assert "recalled as stations" in site.settle(status=1)
    site.cli("accept", "docks")
    site.settle()


@pytest.mark.parametrize("lost", ["versions", "snapshots"])
@pytest.mark.slow_cases
def test_loss_of_the_archive_leaves_nothing_stuck(site, lost):
    found(site)
    redeliver(site, STATIONS[:110])
    shutil.rmtree(site.root / ".spatial-assets" / lost)
    site.settle()
    assert len(site.read("access")) == 110
    shutil.rmtree(site.root / ".spatial-assets" / lost, ignore_errors=True)
    redeliver(site, STATIONS[:100])
    site.cli("recall", "stations")
    redeliver(site, STATIONS[:115])
    assert len(site.read("access")) == 115
