"""Users' files are only read, and ours are served only once they are shown to be whole."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from spatial_assets import SpatialAssetsError
from spatial_assets.demo import town
from tests.support.site import Site

STATIONS = town.stations().to_crs(4326)


def publish(site, count, status=0, **settings):
    site.deliver("stations", STATIONS[:count], **settings)
    return site.settle(status=status)


def archived(site, version, name="data.parquet", layer="stations"):
    return site.root / ".spatial-assets" / "versions" / layer / version / name


def cut_off(path):
    path.write_bytes(path.read_bytes()[:-9])


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 3] ^= 1
    path.write_bytes(content)


def copy_ledger(source, target):
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


@pytest.mark.parametrize(
    ("source", "settings"),
    [
        ("data/roads.gpkg", {"store": "data"}),
        ("link/roads.gpkg", {"store": "./data/"}),
        ("data/*.gpkg", {"store": "data"}),
        ("**/*.parquet", {}),
        ("data", {"store": "data/out"}),
        ("data", {"archive": "data/kept"}),
        (".spatial-assets/quarantine/roads/arrival-1/delivery/roads.gpkg", {}),
    ],
)
def test_source_that_takes_in_what_the_project_writes_is_refused(site, source, settings):
    delivery = town.deliver(town.streets(), site.root / "data" / "roads.gpkg")
    (site.root / "link").symlink_to("data")
    before = delivery.read_bytes()
    site.settings |= settings
    site.configure(roads={"source": source, "exports": ["gpkg"]})
    assert "layers.roads.source: it would read" in site.cli("run", status=2)
    assert site.cli("status", status=2)
    assert delivery.read_bytes() == before


def test_store_may_share_a_folder_but_no_file_of_the_users_is_written_over_or_deleted(site):
    site.settings["store"] = "incoming"
    mine = town.deliver(town.wards(), site.root / "incoming" / "stations.fgb")
    before = mine.read_bytes()
    assert "no record of" in publish(site, 100, status=2, exports=["fgb"])
    assert mine.read_bytes() == before
    mine.unlink()
    site.settle()
    mine.write_bytes(before)
    site.configure(stations={"exports": None})
    site.settle()
    assert mine.read_bytes() == before


@pytest.mark.parametrize("key", ["store", "archive"])
def test_second_project_cannot_write_over_the_first(site, tmp_path, key):
    other = Site(tmp_path / "other", **{key: str(tmp_path / "common")})
    site.settings[key] = other.settings[key]
    publish(site, 100)
    before = {path: path.read_bytes() for path in (tmp_path / "common").rglob("*.*")}
    assert "another project's" in publish(other, 110, status=2)
    assert {path: path.read_bytes() for path in (tmp_path / "common").rglob("*.*")} == before
    publish(site, 120)


@pytest.mark.parametrize("store", ["published", "../common"])
def test_copy_of_a_project_cannot_write_over_the_original_but_a_moved_one_goes_on(site, store):
    site.settings["store"] = store
    publish(site, 100)
    copy = Site(site.root.with_name("copy"), store=store)
    shutil.copytree(site.root, copy.root)
    is_shared = store == "../common"
    assert ("another project's" in publish(copy, 110, status=2 * is_shared)) == is_shared
    assert (len(site.read("stations")), site.states()) == (100, {"stations": "ok"})
    publish(Site(site.root.rename(site.root.with_name("moved")), store=store), 120)


@pytest.mark.parametrize("also_lost", [[], ["published", ".spatial-assets/snapshots"]])
def test_damage_to_a_recalled_version_does_not_let_its_repeat_through(site, also_lost):
    publish(site, 100)
    publish(site, 110)
    site.cli("recall", "stations")
    cut_off(archived(site, site.versions()["stations"]))
    for folder in also_lost:
        shutil.rmtree(site.root / folder)
    assert "rejected (recalled)" in publish(site, 111, status=1)
    assert len(site.read("stations")) == 100


@pytest.mark.parametrize("damage", [cut_off, flip_a_byte])
def test_damaged_version_is_made_again_from_its_snapshot_before_a_rollback(site, damage):
    publish(site, 100)
    files, good = site.published(), site.versions()["stations"]
    publish(site, 110)
    damage(archived(site, good))
    site.cli("recall", "stations")
    site.settle()
    assert (site.published(), archived(site, good).read_bytes()) == (
        files,
        files["stations.parquet"],
    )


def test_version_that_cannot_be_made_again_is_passed_over(site):
    publish(site, 90)
    files = site.published()
    publish(site, 100)
    (lost, *_) = site.history("stations")["versions"]
    publish(site, 110)
    cut_off(archived(site, lost["version"]))
    flip_a_byte(
        site.root / ".spatial-assets/snapshots/stations" / lost["source_hash"] / "stations.gpkg"
    )
    site.cli("recall", "stations")
    site.settle()
    assert site.published() == files
    assert f"Passed over version {lost['version']}" in site.cli("history", "stations")


def test_damaged_input_is_never_read_and_is_mended_unprompted(site):
    publish(site, 100)
    flip_a_byte(archived(site, site.versions()["stations"]))
    site.configure(sizes={"measure": "stations"})
    assert site.step("sizes") == "never_built"
    with pytest.raises(SpatialAssetsError, match="not as it was written"):
        site.read("stations")
    assert "damaged in the archive" in site.status()["layers"]["stations"]["reason"]
    site.settle()
    assert site.read("sizes").geometry.equals(STATIONS.geometry[:100])


def test_run_that_finds_a_damaged_input_mends_it_and_builds_all_the_same(site):
    publish(site, 100)
    flip_a_byte(archived(site, site.versions()["stations"]))
    site.configure(sizes={"measure": "stations"})
    assert "sizes: published" in site.cli("run")
    assert site.status()["incidents"] == []


def test_damaged_marks_are_made_again_so_that_a_datum_shift_is_still_caught(site):
    publish(site, 120)
    cut_off(archived(site, site.versions()["stations"], "firsts.u64"))
    site.deliver("stations", town.mislabelled(STATIONS, really=4277))
    assert "rejected (displaced)" in site.settle(status=1)


def test_published_file_that_was_replaced_by_one_as_large_is_restored(site):
    publish(site, 100)
    files = site.published()
    flip_a_byte(site.root / "published" / "stations.parquet")
    assert site.states() == {"stations": "stale"}
    site.settle()
    assert site.published() == files


@pytest.mark.parametrize("since", ["a delivery", "a recall", "a rollback"])
@pytest.mark.slow_cases
def test_ledger_older_than_the_store_stops_until_the_documented_restore(site, tmp_path, since):
    ledger = site.root / ".spatial-assets" / "ledger.db"
    site.configure(sizes={"measure": "stations"})
    if since == "a rollback":
        publish(site, 90)
    publish(site, 100)
    copy_ledger(ledger, tmp_path / "backup")
    if since == "a delivery":
        publish(site, 110)
    else:
        site.cli("recall", "stations")
        site.settle(status=None)
    files = site.published()
    copy_ledger(tmp_path / "backup", ledger)
    site.configure(sizes={"max_loss": 0.4, "exports": ["gpkg"]})
    for _ in range(2):
        said = " ".join(site.settle(status=2).split())
        assert "restore the newest ledger" in said
        assert since == "a recall" or "is not known to hold that version" in said
        assert site.published() == files
    for name in files:
        (site.root / "published" / name).unlink()
    site.settle()
    assert len(site.read("sizes")) == (110 if since == "a delivery" else 100)


@pytest.mark.parametrize("also_lost", [None, "published", ".spatial-assets"])
@pytest.mark.slow_cases
def test_lost_ledger_does_not_bring_back_a_recalled_version(site, also_lost):
    publish(site, 100)
    publish(site, 110)
    site.cli("recall", "stations")
    site.settle()
    for file in site.root.glob(".spatial-assets/ledger.db*"):
        shutil.rmtree(file) if file.is_dir() else file.unlink()
    if also_lost:
        shutil.rmtree(site.root / also_lost)
    files = site.published()
    assert "could bring back a recalled version" in site.cli("run", status=2)
    assert site.published() == files


def test_rejection_that_lasts_keeps_only_the_latest_deliveries(site):
    site.settings["keep_versions"] = 2
    publish(site, 120)
    for count in range(10, 15):
        publish(site, count, status=1)
    kept = [
        len(list(site.root.glob(f".spatial-assets/{kind}/stations/*")))
        for kind in ("quarantine", "snapshots", "versions")
    ]
    assert kept == [2, 2, 1]
    site.cli("accept", "stations", "--arrival", 6)
    site.settle()
    assert len(site.read("stations")) == 14


def test_frozen_layer_keeps_its_versions_and_stops_no_other_from_being_pruned(site):
    site.settings["keep_versions"] = 1
    site.deliver("wards", town.wards())
    publish(site, 100)
    site.cli("recall", "wards")
    for count in (101, 102):
        publish(site, count, status=1)
    assert [len(list(site.root.glob(f".spatial-assets/versions/{n}/*"))) for n in site.layers] == [
        1,
        1,
    ]
