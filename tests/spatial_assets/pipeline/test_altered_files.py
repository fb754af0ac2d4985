"""What someone saves into a published file is kept, and never mixes with the next version."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pyogrio
import pytest

from spatial_assets.demo import town
from spatial_assets.resources import limits
from tests.support.catalog import assert_catalog_is_true
from tests.support.disks import small_disk
from tests.support.site import Site

STATIONS = town.stations().to_crs(4326)
# As QGIS does, it opens the file with a write-ahead log, and keeps it open.
EDITOR = """
import sqlite3, sys
database = sqlite3.connect(sys.argv[1], isolation_level=None)
database.execute("PRAGMA journal_mode = WAL")
database.execute("SELECT count(*) FROM stations").fetchall()
print(flush=True)
for statement in sys.stdin:
    database.execute(statement)
    print(flush=True)
database.close()
"""


@pytest.fixture
def site(site):
    publish(site, 100)
    return site


@pytest.fixture
def gpkg(site):
    return site.root / "published" / "stations.gpkg"


def publish(site, count, status=0):
    site.deliver("stations", STATIONS[:count], exports=["gpkg"])
    return site.settle(status=status)


@contextmanager
def editing(file):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", EDITOR, file], **pipes) as editor:

        def save(statement):
            print(statement, file=editor.stdin, flush=True)
            assert editor.stdout.readline()

        assert editor.stdout.readline()
        editor.save = save
        yield editor


def ask(file, statement):
    with closing(sqlite3.connect(file)) as database, database:
        return database.execute(statement).fetchall()


def count_if_sound(file):
    assert ask(file, "PRAGMA integrity_check") == [("ok",)]
    return ask(file, "SELECT count(*) FROM stations")[0][0]


def test_layer_saved_into_an_export_is_kept_and_run_says_where(site, gpkg):
    town.wards().to_file(gpkg, layer="my_wards")
    output = site.cli("run")

    (kept,) = site.status()["kept"]
    assert "stations.gpkg had been changed by someone else" in output
    assert kept in output
    assert kept in site.cli("status")
    assert {name for name, _ in pyogrio.list_layers(kept)} == {"stations", "my_wards"}
    assert [name for name, _ in pyogrio.list_layers(gpkg)] == ["stations"]
    with site.dagster() as instance:
        event = instance.get_latest_materialization_event(*instance.all_asset_keys())
    assert kept in event.asset_materialization.metadata["altered"].value
    assert "changed by someone" not in site.cli("run")


@pytest.mark.parametrize("crashes", [False, True])
def test_new_version_never_meets_the_log_of_an_editor(site, gpkg, crashes):
    with editing(gpkg) as editor:
        editor.save("DELETE FROM stations WHERE station > 50")
        if crashes:
            editor.kill()
        publish(site, 110)
        assert count_if_sound(gpkg) == 110
        if not crashes:
            editor.save("DELETE FROM stations WHERE station > 40")

    (kept,) = site.status()["kept"]
    assert (count_if_sound(gpkg), count_if_sound(kept)) == (110, 50 if crashes else 40)
    assert site.states() == {"stations": "ok"}


def test_file_that_is_only_open_stays_until_an_edit_is_saved(site, gpkg):
    inode = gpkg.stat().st_ino
    with editing(gpkg) as editor:
        site.settle()
        assert (gpkg.stat().st_ino, "kept" in site.status()) == (inode, False)
        assert_catalog_is_true(site)

        editor.save("DELETE FROM stations WHERE station > 50")  # only the log changes
        assert site.states() == {"stations": "stale"}
        site.settle()
    assert (count_if_sound(gpkg), count_if_sound(*site.status()["kept"])) == (100, 50)


def test_edit_that_is_saved_after_a_new_version_came_is_not_lost(site, gpkg):
    with editing(gpkg) as editor:
        publish(site, 110)
        editor.save("DELETE FROM stations WHERE station > 50")
    assert "was open in another program" in site.cli("history", "stations")
    assert (count_if_sound(gpkg), count_if_sound(*site.status()["kept"])) == (110, 50)


def test_log_whose_file_was_deleted_does_not_reach_the_new_file(site, gpkg):
    with editing(gpkg) as editor:
        editor.save("DELETE FROM stations WHERE station > 50")
        editor.kill()
    gpkg.unlink()
    publish(site, 110)
    assert count_if_sound(gpkg) == 110


def test_file_is_kept_in_the_store_if_the_archive_is_on_another_disk(tmp_path):
    with small_disk(tmp_path / "archive", "5m"):
        site = Site(tmp_path / "site", archive=str(tmp_path / "archive"))
        publish(site, 100)
        with editing(site.root / "published" / "stations.gpkg") as editor:
            publish(site, 110)
            editor.save("DELETE FROM stations WHERE station > 50")
        (kept,) = site.status()["kept"]
    assert ("published/.altered/" in kept, count_if_sound(kept)) == (True, 50)


def test_touched_file_is_not_taken_for_an_altered_one_and_a_missing_one_is_told(site, gpkg):
    for file in site.root.glob("published/*"):
        os.utime(file, (1, 1))
    assert site.cli("run").strip() == "1 layer up to date."
    gpkg.unlink()
    assert "stations.gpkg was missing, and has been written again." in site.cli("run")
    assert "kept" not in site.status()


def test_altered_export_that_is_no_longer_asked_for_stays(site, gpkg):
    ask(gpkg, "CREATE TABLE layer_styles (qml text)")
    site.configure(stations={"exports": None})
    assert "stations.gpkg is no longer asked for" in site.cli("run")
    assert ask(gpkg, "SELECT * FROM layer_styles") == []


def test_past_the_limit_an_altered_file_stays_and_no_kept_one_is_deleted(site, gpkg, monkeypatch):
    monkeypatch.setattr(limits, "KEPT_FILES", 2)
    for number in range(3):
        ask(gpkg, f"CREATE TABLE mine_{number} (a)")
        output = site.settle(status=None)
    assert "2 such files are kept already" in output
    assert (len(site.status()["kept"]), ask(gpkg, "SELECT * FROM mine_2")) == (2, [])

    shutil.rmtree(Path(site.status()["kept"][0]).parent)
    site.settle()


def test_limit_on_kept_files_does_not_keep_recalled_rows_published(site, gpkg, monkeypatch):
    monkeypatch.setattr(limits, "KEPT_FILES", 1)
    ask(gpkg, "CREATE TABLE mine (a)")
    publish(site, 110)
    with editing(gpkg):
        site.cli("recall", "stations")
        site.settle(status=None)
        assert count_if_sound(gpkg) == 100


def test_work_saved_in_a_quarantine_outlives_its_pruning(site):
    site.settings["keep_versions"] = 2
    publish(site, 10, status=1)
    (delivery,) = site.root.glob(".spatial-assets/quarantine/stations/*/delivery/*.gpkg")
    ask(delivery, "CREATE TABLE layer_styles (qml text)")
    for count in (11, 12, 13):
        publish(site, count, status=1)

    (kept,) = site.status()["kept"]
    assert not delivery.exists()
    assert ask(kept, "SELECT * FROM layer_styles") == []
    assert "had been saved in a quarantine folder" in site.cli("history", "stations")


def test_saving_into_a_quarantined_delivery_leaves_its_snapshot_whole(site):
    publish(site, 10, status=1)
    (delivery,) = site.root.glob(".spatial-assets/quarantine/stations/*/delivery/*.gpkg")
    snapshots = {f: f.read_bytes() for f in site.root.glob(".spatial-assets/snapshots/*/*/*")}
    ask(delivery, "CREATE TABLE layer_styles (qml text)")
    assert {file: file.read_bytes() for file in snapshots} == snapshots


def test_store_holds_no_path_of_the_server(site):
    for file in site.root.glob("published/*"):
        assert site.root.parent.name.encode() not in file.read_bytes(), file.name


def test_catalog_goes_on_listing_the_layers_of_a_second_project(site, tmp_path):
    other = Site(tmp_path / "other", store=str(site.root / "published"))
    other.deliver("wards", town.wards())
    other.settle()
    publish(site, 110)
    assert site.catalog().keys() == {"stations", "wards"}


def test_copy_takes_a_shared_store_over_only_when_told_to(tmp_path):
    site = Site(tmp_path / "site", store=str(tmp_path / "common"))
    publish(site, 100)
    copy = Site(shutil.copytree(site.root, tmp_path / "copy"), **site.settings)
    assert "`spatial-assets take-over`" in publish(copy, 110, status=2)
    copy.cli("take-over")
    copy.settle()
    publish(site, 120, status=2)
    assert count_if_sound(tmp_path / "common" / "stations.gpkg") == 110


def test_export_does_not_replace_a_file_that_is_open(site, gpkg, tmp_path):
    mine = shutil.copy(gpkg, tmp_path / "mine.gpkg")
    with editing(mine):
        output = site.cli("export", "stations", "-o", mine, "--force", status=2)
    assert "is open in another program" in output
    site.cli("export", "stations", "-o", mine, "--force")


def test_page_is_never_written_over_a_file_of_another_kind(site):
    delivery = site.root / "incoming" / "stations.gpkg"
    before = delivery.read_bytes(), site.config.read_bytes()
    assert "is not a web page" in site.cli("evidence", "stations", "-o", site.config, status=2)
    assert "is not a web page" in site.cli("check", delivery, "--report", delivery, status=2)
    assert (delivery.read_bytes(), site.config.read_bytes()) == before
