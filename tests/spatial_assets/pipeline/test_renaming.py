"""A layer that is renamed, retired or removed loses nothing until a person says so."""

import multiprocessing
import os
import signal

import pytest
import sqlalchemy as sa
import yaml

from spatial_assets.demo import town
from spatial_assets.pipeline.project import Project
from spatial_assets.pipeline.refresh import refresh
from tests.support.catalog import assert_catalog_is_true
from tests.support.manual import example
from tests.support.postgres import query

STATIONS = town.stations().to_crs(4326)


def two_versions(site, **settings):
    site.configure(sizes={"measure": "stations"})
    for count in (100, 120):
        site.deliver("stations", STATIONS[:count], **settings)
        site.settle()


def kept(site, name):
    return [each["version"] for each in site.history(name)["versions"]]


def test_rename_of_the_manual_keeps_versions_and_baseline_and_moves_the_files(site):
    two_versions(site)
    versions = kept(site, "stations")
    site.layers = {}
    site.configure(**yaml.safe_load(example("editing.md", "renamed_from"))["layers"])
    preview = " ".join(site.cli("check", "--project").split())
    assert "history of stations. Files under the new name would replace stations.parquet" in preview
    assert "docks: took over the versions and the history of stations." in site.cli("run")
    assert kept(site, "docks") == versions
    assert sorted(site.published()) == ["dock_sizes.parquet", "docks.parquet", "sizes.parquet"]
    assert "removed" in site.status()
    assert not [*site.root.glob(".spatial-assets/*/stations/*")]

    site.deliver("docks", town.mislabelled(STATIONS, really=4277))
    assert "EPSG:4277" in site.settle(status=1)


@pytest.mark.slow_cases
def test_open_recall_and_rejection_go_with_the_name(any_ledger_site):
    site = any_ledger_site
    two_versions(site, exports=["gpkg"])
    site.deliver("stations", town.mislabelled(STATIONS, really=3857))
    site.settle(status=1)
    site.cli("recall", "stations", "--version", site.versions()["stations"])
    rejection, recall = (each["id"] for each in site.status()["incidents"])

    site.rename("stations", "docks")
    site.settle(status=1)
    assert [each["id"] for each in site.status()["incidents"]] == [rejection]
    assert recall in [each["id"] for each in site.history("docks")["incidents"]]
    assert len(site.read("docks")) == len(site.read("sizes")) == 100
    assert sorted(site.published()) == ["docks.gpkg", "docks.parquet", "sizes.parquet"]
    assert_catalog_is_true(site)

    site.deliver("docks", STATIONS)
    assert "recalled" in site.settle(status=1)
    assert len(site.read("sizes")) == 100


def test_recall_after_renames_reaches_what_was_built_under_the_old_names(site):
    site.deliver("stations", STATIONS)
    site.configure(sizes={"measure": "stations"})
    site.settle()
    for former, name in [("stations", "docks"), ("sizes", "areas"), ("docks", "stations")]:
        site.rename(former, name)
        site.settle()
    site.cli("recall", "stations")
    assert site.states() == {"stations": "recalled", "areas": "contaminated"}

    site.rename("stations", "stands")
    said = " ".join(site.cli("status", status=1).split())
    assert "take over the history of stations. Incident 1, a recall of stations, is still" in said
    site.settle(status=1)
    assert site.states() == {"stands": "recalled", "areas": "contaminated"}
    assert site.deprecated() == {"stands", "areas"}
    site.deliver("stands", STATIONS[:110])
    assert "It repeats the positions" in site.settle(status=1)
    site.cli("accept", "stands", "--arrival", 2)
    site.settle()
    assert (len(site.read("areas")), site.status()["incidents"]) == (110, [])


def test_old_table_is_marked_or_goes_on_as_export_table(site, postgres):
    database = site.settings["postgis"] = postgres.new_database(postgis=True)
    site.deliver("stations", STATIONS, exports=["postgis"])
    site.deliver("wards", town.wards(), exports=["postgis"])
    site.settle()
    site.rename("stations", "docks")
    site.rename("wards", "districts")
    site.deliver("docks", STATIONS[:110], export_table="stations")
    site.settle()
    assert query(database, "SELECT count(*) FROM stations") == [(110,)]
    assert query(database, "SELECT count(*) FROM districts") == [(9,)]
    assert "no longer updated" in query(database, "SELECT obj_description('wards'::regclass)")[0][0]


def test_rename_that_was_declared_a_run_late_says_how_to_go_on(site):
    two_versions(site)
    versions = kept(site, "stations")
    site.rename("stations", "docks")
    site.configure(docks={"renamed_from": None})
    assert "give that layer `renamed_from`" in site.settle()
    site.configure(docks={"renamed_from": "stations"})
    assert "forget docks" in site.cli("run", status=2)
    site.cli("forget", "docks", "--yes")
    site.settle()
    assert kept(site, "docks") == versions


def die_at_commit(config, number):
    commits = iter(range(number, -1, -1))
    sa.event.listen(
        sa.orm.Session,
        "before_commit",
        lambda _: next(commits) or os.kill(os.getpid(), signal.SIGKILL),
    )
    refresh(Project.open(config), "docks" if number % 2 else "stations")


def test_kill_before_any_commit_of_a_rename_loses_nothing(site):
    two_versions(site)
    versions, forks = kept(site, "stations"), multiprocessing.get_context("forkserver")
    forks.set_forkserver_preload([__name__])
    for number in range(1, 100):
        former, name = ("stations", "docks") if number % 2 else ("docks", "stations")
        site.rename(former, name)
        worker = forks.Process(target=die_at_commit, args=(site.config, number))
        worker.start()
        worker.join()
        site.settle()
        assert kept(site, name) == versions
        assert sorted(site.published()) == sorted([f"{name}.parquet", "sizes.parquet"])
        archive = site.root / ".spatial-assets" / "versions"
        assert {each.name for each in archive.glob(f"{name}/*")} == {*versions}
        assert not [*archive.glob(f"{former}/*")]
        if worker.exitcode != -signal.SIGKILL:
            break
    assert (worker.exitcode, number > 3) == (0, True)


@pytest.mark.parametrize("last", ["withdrawn", "rejected"])
@pytest.mark.slow_cases
def test_retired_source_keeps_its_version_and_troubles_nobody(site, last):
    two_versions(site, expected_every="1s")
    versions = site.versions()
    path = site.deliver("stations", town.mislabelled(STATIONS, really=3857))
    if last == "withdrawn":
        path.unlink()
    site.settle(status=None)
    assert site.status()["incidents"]

    site.configure(stations={"retired": True})
    assert "retired" in site.settle()
    site.deliver("stations", STATIONS[:110])
    site.settle()
    status = site.status()
    assert (site.stepped, site.versions(), status["incidents"]) == (set(), versions, [])
    assert not status["layers"]["stations"]["overdue"]

    site.configure(stations={"retired": None})
    site.settle()
    assert len(site.read("sizes")) == 110


def test_forget_shows_what_would_go_and_spares_a_changed_file(site):
    two_versions(site, exports=["csv"])
    site.deliver("wards", town.wards())
    assert "still in layers.yaml" in site.cli("forget", "stations", status=2)
    site.layers = {"wards": site.layers["wards"]}
    site.configure()
    assert "stations: 2 versions" in site.settle()

    (site.root / "published" / "stations.csv").write_text("a colleague's notes")
    before = site.published(), site.ledger_rows()
    assert "stations.parquet" in site.cli("forget", "stations", "--dry-run")
    assert "add --yes" in site.cli("forget", "stations", status=2)
    assert (site.published(), site.ledger_rows()) == before

    for name in ("stations", "sizes"):
        site.cli("forget", name, "--yes")
    assert sorted(site.published()) == ["stations.csv", "wards.parquet"]
    assert ([*site.catalog()], "removed" in site.status()) == (["wards"], False)
    assert not [*site.root.glob(".spatial-assets/*/stations/*")]
    assert (site.root / "incoming" / "stations.gpkg").exists()
