"""What commit 3b4ea2d stored opens whole and goes on publishing. `make.py` made the fixture."""

import json
import shutil
from pathlib import Path

import dagster as dg
import geopandas
import pytest
import yaml

from spatial_assets import build_definitions
from spatial_assets.demo import town
from tests.support.catalog import assert_catalog_is_true
from tests.support.postgres import query
from tests.support.site import Site

STATIONS = town.stations(40).to_crs(4326)
ADDED_SINCE = ("alterations", "subject")


@pytest.fixture
def url(postgres, monkeypatch):
    address = postgres.new_database(postgis=True)
    monkeypatch.setenv("POSTGIS_URL", address)
    return address


@pytest.fixture
def old(tmp_path, url, monkeypatch):
    root = tmp_path / "site"
    shutil.unpack_archive(Path(__file__).with_name("project.tar.xz"), root)
    for receipt in root.glob("published/.*.receipt"):
        receipt.write_text(receipt.read_text().replace("/srv/project", str(root)))
    query(url, (root / "postgis.sql").read_text())
    monkeypatch.chdir(root)
    return site_at(root)


def site_at(root):
    site = Site(root, **yaml.safe_load((root / "layers.yaml").read_text()))
    site.layers = site.settings.pop("layers")
    return site


def as_released(value):
    if isinstance(value, dict):
        return {key: as_released(each) for key, each in value.items() if key not in ADDED_SINCE}
    return [*map(as_released, value)] if isinstance(value, list) else value


def rows(url, table="stations"):
    return query(url, f"SELECT count(*) FROM {table}")[0][0]


def test_project_opens_whole_and_no_version_or_row_is_written_again(old, url):
    expected = json.loads((old.root / "expected.json").read_text())
    files, row_versions = old.published(), query(url, "SELECT DISTINCT xmin::text FROM stations")
    output = old.cli("run", status=1)

    assert "altered" not in output
    leftovers = {"removed": {"kiosks": "1 version, kiosks.parquet"}}
    assert as_released(old.status()) == expected["status"] | leftovers
    assert as_released({name: old.history(name) for name in old.layers}) == expected["history"]
    assert old.published() == files
    assert query(url, "SELECT DISTINCT xmin::text FROM stations") == row_versions
    assert_catalog_is_true(old)
    old.settle(status=1)
    assert old.stepped == set()


def test_upgrade_takes_paths_out_of_receipts_and_links_out_of_the_quarantine(old):
    (delivery,) = old.root.glob(".spatial-assets/quarantine/parks/*/delivery/parks.gpkg")
    assert delivery.stat().st_nlink == 2
    old.settle(status=1)

    receipts = [receipt.read_text() for receipt in old.root.glob("published/.*.receipt")]
    assert len(receipts) == 6  # one is of a frozen layer, and one of a layer that was removed
    assert not any("/" in text for text in receipts)
    assert delivery.stat().st_nlink == 1


@pytest.mark.parametrize("has_moved", [False, True])
def test_project_goes_on_publishing_with_no_manual_step(old, url, has_moved):
    site = site_at(old.root.rename(old.root.with_name("moved"))) if has_moved else old
    site.deliver("stations", STATIONS)
    site.configure(kiosks={"source": "incoming/stations.geojson", "exports": ["postgis"]})
    site.cli("accept", "parks", "--arrival", 2)
    site.cli("accept", "clinics")
    site.settle()

    assert [rows(url, table) for table in ("stations", "stations_by_ward", "kiosks")] == [40] * 3
    assert rows(url, "large_stations") == (STATIONS["docks"] > 20).sum()
    assert {Path(kept).name for kept in site.status()["kept"]} == {"postgis-table.parquet"}


def test_edit_from_before_the_upgrade_is_kept_once_by_the_next_export(old, url):
    query(url, "ALTER TABLE stations ADD note text; UPDATE stations SET note = 'surveyed'")
    old.settle(status=1)
    for count in (39, 40):
        old.deliver("stations", STATIONS[:count])
        old.settle(status=1)
    (kept,) = old.root.glob(".spatial-assets/altered/stations/*/*")
    assert set(geopandas.read_parquet(kept)["note"]) == {"surveyed"}


@pytest.mark.parametrize("with_ledger", [False, True])
def test_clone_or_copy_that_upgrades_first_gets_no_table(old, url, with_ledger):
    left_out = () if with_ledger else (".spatial-assets", "published")
    root = old.root.with_name("other")
    other = site_at(shutil.copytree(old.root, root, ignore=shutil.ignore_patterns(*left_out)))
    # With the same deliveries, even a clone has versions with the ids that the tables name.
    assert "another project's table" in other.settle(status=2)
    other.deliver("stations", STATIONS[:31])
    other.settle(status=2)
    assert rows(url) == 32

    old.deliver("stations", STATIONS)
    old.settle(status=1)
    assert rows(url) == 40


def test_backup_from_before_the_upgrade_can_be_restored(old, url, tmp_path):
    backup = shutil.copytree(old.root / ".spatial-assets", tmp_path / "backup")
    old.deliver("stations", STATIONS)
    old.settle(status=1)

    for folder in (".spatial-assets", "published"):
        shutil.rmtree(old.root / folder)
    shutil.copytree(backup, old.root / ".spatial-assets")
    old.deliver("stations", STATIONS[:35])
    old.settle(status=1)
    assert rows(url) == 35


def test_version_from_before_the_content_check_is_its_baseline(old):
    definitions = build_definitions(old.config)
    result = dg.materialize(
        definitions.assets, selection=["stations"], resources=definitions.resources
    )
    assert {each.check_name: each.passed for each in result.get_asset_check_evaluations()}[
        "content"
    ]

    published = old.read("stations")
    old.deliver("stations", published.assign(docks=published["docks"] * 100))
    assert old.step("stations") == "rejected"
    assert 'The column "docks" has been multiplied by 100' in old.cli("status", status=1)
