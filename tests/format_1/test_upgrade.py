"""What release 0.1.0 stored opens whole. `make.py` says how the fixture was made."""

import json
import shutil
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa
import yaml

from spatial_assets import FrozenLayerError, read_layer
from spatial_assets.demo import town
from spatial_assets.pipeline.incidents.audit import audit
from spatial_assets.resources.database import engine_for
from spatial_assets.resources.ledger.ledger import migrate
from tests.support.catalog import assert_catalog_is_true


def copy_to_postgres(file, url):
    """Into the tables of revision 0001, as that release would have filled them."""
    old, new = sa.MetaData(), sa.MetaData()
    with engine_for(f"sqlite:///{file}").connect() as source, engine_for(url).begin() as target:
        migrate(target, {}, to="0001")
        target.exec_driver_sql("SET TimeZone = 'UTC'")
        old.reflect(source)
        new.reflect(target)
        for table in (t for t in new.sorted_tables if t.name != "ledger_revision"):
            rows = source.execute(old.tables[table.name].select()).mappings()
            target.execute(table.insert(), [*map(dict, rows)])
            if "id" in table.c:
                sequence = sa.func.pg_get_serial_sequence(table.name, "id")
                target.execute(sa.select(sa.func.setval(sequence, sa.func.max(table.c.id))))
    file.unlink()


@pytest.fixture
def old(site, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("project.tar.xz"), site.root)
    site.settings = yaml.safe_load(site.config.read_text())
    site.layers = site.settings.pop("layers")
    site.expected = json.loads((site.root / "expected.json").read_text())
    monkeypatch.chdir(site.root)
    return site


@pytest.fixture(params=["sqlite", "postgres"])
def old_on_any_ledger(request, old):
    if request.param == "postgres":
        old.settings["ledger"] = request.getfixturevalue("postgres").new_database()
        copy_to_postgres(old.root / ".spatial-assets" / "ledger.db", old.settings["ledger"])
        old.configure()
    return old


def as_released(value):
    """Without the fields that have been added since."""
    if isinstance(value, dict):
        added = ("reason", "waived", "grid_advice", "changes", "alterations", "subject")
        return {k: as_released(v) for k, v in value.items() if k not in added}
    return [*map(as_released, value)] if isinstance(value, list) else value


def written_at(site):
    files = (*site.root.glob("published/[!.]*"), *site.root.glob(".spatial-assets/versions/*/*/*"))
    return {file: file.stat().st_mtime_ns for file in files if file.suffix != ".json"}


def test_store_opens_whole_rebuilds_nothing_and_rolls_back(old_on_any_ledger):
    site = old_on_any_ledger
    before = written_at(site)
    stale = {name for name, state in site.states().items() if state == "stale"}
    assert stale <= site.project.sources.keys()  # unpacking gave their files new stamps
    site.settle(status=1)
    assert as_released(site.status()) == as_released(site.expected["status"])
    assert as_released({name: site.history(name) for name in site.layers}) == as_released(
        site.expected["history"]
    )
    assert written_at(site) == before
    with pytest.raises(FrozenLayerError):
        site.read("clinics_by_ward")
    frozen = {name for name, layer in site.status()["layers"].items() if layer["frozen"]}
    assert site.deprecated() == frozen != set()
    assert_catalog_is_true(site)

    site.cli("recall", "wards")
    site.settle("ward_sizes", status=1)
    for name in ("wards", "ward_sizes"):
        assert site.versions()[name] == site.expected["history"][name]["versions"][-1]["version"]
    assert site.read("ward_sizes")["ward"].tolist() == list(town.WARDS)


def test_repairs_accepts_and_recalls_hold_through_edits_and_audits(old):
    versions, states = (
        old.versions(),
        {n: v["state"] for n, v in old.expected["status"]["layers"].items()},
    )
    sound = [name for name, state in states.items() if state == "ok"]
    assert all(audit(old.project, name)[1].passed for name in sound)
    old.configure(
        **{name: {"max_loss": 0.45} for name in old.layers if name not in ("map", "catchments")}
    )
    old.settle(status=1)
    assert (old.versions(), old.states()) == (versions, states)


def test_open_rejection_can_be_accepted_and_frozen_layer_waits_for_a_real_correction(old):
    old.cli("accept", "parks")
    old.deliver("clinics", town.mislabelled(town.clinics(), really=4277)[::-1])
    assert "clinics: rejected (recalled)" in old.settle(status=1)
    assert "keeper" not in old.read("parks")
    old.cli("repair", "clinics", "--crs", "4277")
    old.settle()
    assert old.status()["incidents"] == []


def test_old_versions_are_handed_over_with_their_delivered_numbers(old):
    first = old.expected["history"]["ward_sizes"]["versions"][-1]["version"]
    sizes = read_layer("ward_sizes", old.config, version=first, crs=town.GRID)
    assert sizes.normalize().to_wkb().tolist() == town.wards().normalize().to_wkb().tolist()


def test_cut_off_version_is_found_without_a_checksum(old):
    first = old.expected["history"]["wards"]["versions"][-1]
    artifact = old.root / first["artifact"]
    artifact.write_bytes(artifact.read_bytes()[:-20])
    old.cli("recall", "wards")
    old.settle("wards", status=1)
    assert old.versions()["wards"] == first["version"]
    assert old.read("wards")["ward"].tolist() == list(town.WARDS)


def test_setting_edited_before_the_upgrade_is_not_taken_as_met(old):
    old.configure(station_streets={"nearest": {"left": "stations", "right": "streets"}})
    assert old.states()["station_streets"] == "stale"


def test_edit_replaces_a_version_that_was_read_otherwise_then(old):
    before = old.versions()["streets"]
    artifact = old.root / ".spatial-assets" / "versions" / "streets" / before / "data.parquet"
    table = pq.read_table(artifact)
    pq.write_table(table.set_column(0, "street", pc.utf8_upper(table["street"])), artifact)
    old.configure(streets={"max_loss": 0.45})
    old.settle("streets", status=1)
    assert old.versions()["streets"] != before
    assert old.read("streets")["street"][0] == "Street 1"


def test_old_versions_are_neighbours_and_old_rejections_have_a_page(old):
    old.deliver("districts", town.mislabelled(town.wards(), really=4277))
    assert "share vertices with wards" in " ".join(old.settle("districts", status=1).split())
    old.cli("evidence", "parks", "-o", "page.html")
    page = Path("page.html").read_text()
    assert "keeper" in page
    assert "data:image/png" in page


def test_function_that_gives_the_same_result_keeps_its_old_id(old):
    before = old.versions()["catchments"]
    old.configure(catchments={"max_loss": 0.45})
    old.settle("catchments", status=1)
    assert (old.versions()["catchments"], old.states()["catchments"]) == (before, "ok")
