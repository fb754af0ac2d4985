"""The catalog, which is all that a reader of the store has to go by."""

import shutil

import pytest

from spatial_assets.demo import town
from spatial_assets.pipeline.exporting import announcing
from spatial_assets.resources.errors import ServiceError
from spatial_assets.resources.publishing import catalog
from tests.support.catalog import assert_catalog_is_true


@pytest.fixture
def store(site):
    site.deliver("stations", town.stations(), exports=["shp"], export_crs=27700)
    site.deliver("wards", town.wards(), description="From the council")
    site.configure(placed={"join": {"left": "stations", "right": "wards"}})
    site.configure(sizes={"measure": "placed"})
    site.settle()
    return site


def test_item_says_what_each_file_holds(store):
    store.deliver("stations", town.stations().assign(opening_hours="all day"))
    store.configure(map={"tiles": ["wards"], "max_zoom": 8})
    store.settle()
    assert_catalog_is_true(store)
    item, wards, tiles = (store.catalog()[name] for name in ("stations", "wards", "map"))
    assert item.bbox == store.read("stations").total_bounds.tolist()
    assert [c.name for c in item.ext.table.columns] == [*store.read("stations").columns]
    assert item.ext.table.row_count == 120
    crs = {key: asset.ext.proj.code for key, asset in item.assets.items()}
    assert crs == {"parquet": "EPSG:4326", "shp.zip": "EPSG:27700"}
    assert [*item.assets["shp.zip"].extra_fields["spatial_assets:renamed_columns"]] == [
        "opening_hours"
    ]
    assert (wards.properties["description"], tiles.bbox) == ("From the council", wards.bbox)


def test_recall_shows_at_once_and_each_layer_clears_as_it_is_mended(store):
    store.deliver("stations", town.stations(125))
    store.settle("stations")
    store.cli("recall", "stations")
    assert store.deprecated() == {"stations", "placed", "sizes"}
    store.cli("accept", "stations")
    assert store.deprecated() == set()
    store.settle()
    store.cli("recall", "stations")
    for name, left in [("stations", {"placed", "sizes"}), ("placed", {"sizes"}), ("sizes", set())]:
        store.step(name)
        assert store.deprecated() == left
        assert_catalog_is_true(store)


def test_layer_that_was_only_at_risk_clears_with_no_step_of_its_own(store):
    store.deliver("stations", town.stations(125))
    store.settle("stations")
    store.cli("recall", "stations")
    store.step("stations")
    assert store.deprecated() == set()


def test_recall_that_could_not_be_told_says_so_and_the_next_run_tells_it(store, monkeypatch):
    def fail(*_):
        raise ServiceError("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr(announcing, "write_catalog", fail)
        assert "does not say so yet. The disk is full." in store.cli("recall", "stations")
        store.settle(status=2)
    assert store.deprecated() == set()
    store.settle(status=1)
    assert store.deprecated() == {"stations", "placed", "sizes"}


def test_file_that_a_rollback_could_not_rewrite_stays_deprecated(site):
    site.deliver("wards", town.wards().assign(note="x" * 300))
    site.settle()
    site.deliver("wards", town.wards().assign(note="short"), exports=["shp", "csv"])
    site.settle()
    site.cli("recall", "wards")
    site.settle(status=2)
    assets = site.catalog()["wards"].assets
    flagged = {key for key, asset in assets.items() if asset.extra_fields["deprecated"]}
    assert (flagged, len(assets)) == ({"shp.zip"}, 3)


def test_it_holds_no_path_address_name_or_reason(store):
    store.cli("recall", "stations", "--why", "the contractor's fault")
    text = "".join(file.read_text() for file in (store.root / "published").glob("*.json"))
    who = store.status()["incidents"][0]["timeline"][0]["who"]
    for private in (str(store.root), "incoming", ".spatial-assets", "contractor", f"by {who}"):
        assert private not in text


def test_it_moves_with_the_store_and_comes_back_when_deleted(store, tmp_path):
    for file in ("catalog.json", "wards.stac.json"):
        (store.root / "published" / file).unlink()
        assert set(store.states().values()) == {"ok"}
        store.settle()
        assert_catalog_is_true(store)
    store.root = shutil.move(store.root, tmp_path / "elsewhere")
    assert (
        store.catalog()["wards"].assets["parquet"].get_absolute_href().startswith(str(store.root))
    )


def test_removed_layer_leaves_it(store):
    del store.layers["sizes"]
    store.deliver("wards", town.wards().assign(seats=2))
    store.settle()
    assert sorted(store.catalog()) == ["placed", "stations", "wards"]


def test_someone_elses_catalog_is_never_replaced(site):
    site.deliver("wards", town.wards())
    theirs = site.root / "published" / catalog.CATALOG
    theirs.parent.mkdir()
    theirs.write_text('{"id": "ours"}')
    assert "catalog.json was not written by spatial-assets" in site.settle(status=2)
    assert theirs.read_text() == '{"id": "ours"}'
