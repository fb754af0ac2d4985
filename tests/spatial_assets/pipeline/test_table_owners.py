"""A table in PostGIS is replaced only by the ledger that wrote it, and edits to it are kept."""

import shutil

import geopandas
import pytest

from spatial_assets.demo import town
from tests.support.postgres import query
from tests.support.site import Site

STATIONS = town.stations().to_crs(4326)


@pytest.fixture
def url(postgres):
    return postgres.new_database(postgis=True)


@pytest.fixture
def site(tmp_path, url):
    site = Site(tmp_path / "site", postgis=url)
    publish(site, 100)
    return site


def publish(site, count, status=0):
    site.deliver("stations", STATIONS[:count], exports=["postgis"])
    return site.settle(status=status)


def table(url):
    comment = "obj_description('stations'::regclass)"
    return query(url, f"SELECT count(*), {comment} FROM stations")[0]


def test_clone_changes_neither_the_rows_nor_the_comment(site, url, tmp_path):
    clone, before = Site(tmp_path / "clone", postgis=url), table(url)
    clone.deliver("stations", STATIONS[:2], exports=["postgis"])
    assert "public.stations in PostGIS is another project's table" in clone.cli("run", status=2)
    clone.cli("recall", "stations")
    clone.configure(stations={"exports": None})
    clone.settle(status=1)
    assert table(url) == before

    publish(site, 110)
    assert table(url)[0] == 110


def test_copy_is_refused_even_once_the_original_has_moved(site, url):
    copy = Site(shutil.copytree(site.root, site.root.with_name("copy")), postgis=url)
    assert f"This ledger is a copy of {site.root}" in publish(copy, 110, status=2)
    moved = Site(site.root.rename(site.root.with_name("moved")), postgis=url)
    publish(copy, 111, status=2)
    assert table(url)[0] == 100

    publish(moved, 120)
    assert table(url)[0] == 120


def test_copy_of_a_project_that_has_moved_is_refused_too(site, url):
    moved = Site(site.root.rename(site.root.with_name("moved")), postgis=url)
    assert moved.states() == {"stations": "ok"}
    copy = Site(shutil.copytree(moved.root, site.root.with_name("copy")), postgis=url)
    assert "another project's table" in publish(copy, 110, status=2)


@pytest.mark.parametrize("place", ["site", "elsewhere"])
@pytest.mark.slow_cases
def test_restored_backup_brings_the_table_into_line_and_says_so(site, url, tmp_path, place):
    backup = shutil.copytree(site.root / ".spatial-assets", tmp_path / "backup")
    publish(site, 110)
    shutil.rmtree(site.root)

    restored = Site(tmp_path / place, postgis=url)
    shutil.copytree(backup, restored.root / ".spatial-assets")
    restored.deliver("stations", STATIONS[:105], exports=["postgis"])
    assert "PostGIS table stations held another version" in restored.cli("run")
    assert table(url)[0] == 105


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
@pytest.mark.slow_cases
def test_move_hands_the_table_over_and_keeps_the_old_ledger_out(site, url, postgres, kind):
    ledger = postgres.new_database() if kind == "postgres" else "new/ledger.db"
    new = Site(site.root, postgis=url, ledger=ledger, store="new/published", archive="new/archive")
    new.config, new.layers = site.root / "new.yaml", site.layers
    new.configure()
    site.cli("move", new.config)

    assert "another project's table" in publish(site, 110, status=2)
    assert table(url)[0] == 100
    publish(new, 120)
    assert table(url)[0] == 120


def test_after_a_lost_ledger_the_printed_command_takes_the_table_over(site, url):
    query(url, "CREATE VIEW mine AS SELECT station FROM stations")
    for folder in (".spatial-assets", "published"):
        shutil.rmtree(site.root / folder)
    assert "`spatial-assets take-over stations`" in publish(site, 110, status=2)

    assert "took over PostGIS table stations" in site.cli("take-over", "stations")
    assert table(url)[0] == 100
    site.settle()
    assert query(url, "SELECT count(*) FROM mine") == [(110,)]
    assert "There is nothing" in site.cli("take-over")


def test_of_two_copies_that_both_seem_to_have_moved_only_one_owns_the_table(site, url):
    copy = Site(shutil.copytree(site.root, site.root.with_name("copy")), postgis=url)
    moved = Site(site.root.rename(site.root.with_name("moved")), postgis=url)
    moved.layers = site.layers
    moved.settle()  # with nothing new to publish
    assert "another project's table" in publish(copy, 110, status=2)
    assert table(url)[0] == 100

    copy.cli("take-over")
    copy.settle()
    assert "another project's table" in publish(moved, 120, status=2)
    assert table(url)[0] == 110


def test_project_that_moves_and_moves_back_keeps_its_table(site, url):
    moved = Site(site.root.rename(site.root.with_name("moved")), postgis=url)
    publish(moved, 110)
    moved.root.rename(site.root)
    publish(site, 120)
    assert table(url)[0] == 120


@pytest.mark.parametrize("has_archive", [False, True])
@pytest.mark.slow_cases
def test_clone_that_keeps_a_postgres_ledger_changes_nothing(postgres, url, tmp_path, has_archive):
    shared = {"postgis": url, "ledger": postgres.new_database()}
    site, clone = Site(tmp_path / "site", **shared), Site(tmp_path / "clone", **shared)
    publish(site, 100)
    if has_archive:
        shutil.copytree(site.root, clone.root)
    before = site.history("stations")

    clone.deliver("stations", STATIONS[:99], exports=["postgis"])
    for words in (["run"], ["recall", "stations"]):
        assert "The ledger is another project's" in clone.cli(*words, status=2)
    clone.step("stations")
    assert (table(url)[0], site.history("stations")) == (100, before)

    assert "Took over the ledger" in clone.cli("take-over")
    clone.settle()
    assert table(url)[0] == 99
    site.cli("run", status=2)


def test_project_with_a_postgres_ledger_goes_on_after_its_folder_has_moved(postgres, url, tmp_path):
    shared = {"postgis": url, "ledger": postgres.new_database()}
    publish(site := Site(tmp_path / "site", **shared), 100)
    publish(Site(site.root.rename(tmp_path / "moved"), **shared), 110)
    assert table(url)[0] == 110


def test_decision_in_the_ledger_that_move_has_left_behind_is_refused(site, url):
    new = Site(site.root, postgis=url, ledger="new/ledger.db", archive="new/archive")
    new.config, new.layers = site.root / "new.yaml", site.layers
    new.configure()
    site.cli("move", new.config)

    assert "use only the new ledger" in site.cli("recall", "stations", status=2)
    assert site.ledger_rows()["decisions"] == 0


def test_take_over_names_the_files_that_a_new_ledger_cannot_vouch_for(site, url):
    shutil.rmtree(site.root / ".spatial-assets")
    output = site.cli("take-over", status=2)
    assert "took over PostGIS table stations" in output
    assert "stations.parquet" in output


def test_emptied_table_is_stale_and_is_filled_again(site, url):
    query(url, "TRUNCATE stations")
    assert site.states() == {"stations": "stale"}
    assert "PostGIS table stations had been emptied" in site.cli("run")
    assert table(url)[0] == 100
    assert "kept" not in site.status()


def test_run_says_that_it_has_put_back_a_dropped_table(site, url):
    query(url, "DROP TABLE stations")
    assert "PostGIS table stations was missing, and has been written again" in site.cli("run")


@pytest.mark.parametrize(
    ("edit", "is_kept"),
    [
        ("UPDATE stations SET docks = -1 WHERE station = 1", lambda rows: rows.docks.min() == -1),
        ("DELETE FROM stations WHERE station = 1", lambda rows: len(rows) == 99),
        (
            "UPDATE stations SET geom = ST_Translate(geom, 1e-9, 0)",
            lambda rows: rows.geometry.x.min() > STATIONS[:100].geometry.x.min(),
        ),
        (
            "ALTER TABLE stations ADD seen text; UPDATE stations SET seen = 'x' WHERE station = 7",
            lambda rows: rows.seen.count() == 1,
        ),
    ],
)
@pytest.mark.slow_cases
def test_edited_rows_are_kept_when_the_next_version_replaces_them(site, url, edit, is_kept):
    query(url, edit)
    assert site.states() == {"stations": "ok"}
    publish(site, 110)
    publish(site, 120)

    (kept,) = site.status()["kept"]
    assert is_kept(geopandas.read_parquet(kept))
    assert "PostGIS table stations had been edited" in site.cli("history", "stations")
    assert table(url)[0] == 120


def test_upkeep_of_a_table_is_not_taken_for_an_edit(site, url):
    query(url, "ALTER TABLE stations ADD objectid serial UNIQUE, ADD remark text")
    query(url, "CLUSTER stations USING stations_geom_idx")
    for count in (110, 120):
        publish(site, count)
    assert site.history("stations")["alterations"] == []


def test_table_that_is_edited_after_every_export_keeps_only_the_newest_copies(site, url):
    site.settings["keep_versions"] = 2
    for count in (101, 102, 103):
        query(url, "UPDATE stations SET docks = 0")
        publish(site, count)
    assert [len(geopandas.read_parquet(kept)) for kept in site.status()["kept"]] == [101, 102]
