"""The procedures of docs/backup.md: moving to shared state, and restoring it."""

import shutil
import subprocess
from pathlib import Path

from spatial_assets.demo import town
from tests.support.postgres import query
from tests.support.servers import program
from tests.support.site import Site


def history_of(site):
    return str(site.history("stations")).replace(str(site.project.store.archive), "ARCHIVE")


def test_history_and_decisions_move_from_one_disk_to_postgres_and_s3(site, postgres, s3, tmp_path):
    site.deliver("stations", town.stations())
    site.settle()
    delivery = site.deliver("stations", town.mislabelled(town.stations(125), really=3857))
    site.cli("run", status=1)
    site.cli("repair", "stations", "--crs", "EPSG:3857")
    site.settle()
    bucket, history = s3.new_bucket(), history_of(site)
    new = Site(tmp_path / "new", ledger=postgres.new_database(), store=f"s3://{bucket}/gis")
    new.configure(stations={"source": str(delivery)})

    assert "nothing to copy" in site.cli("move", site.config, status=2)
    site.cli("move", new.config)
    assert "not empty" in site.cli("move", new.config, status=2)
    shutil.rmtree(site.root / ".spatial-assets")
    assert history_of(new) == history
    new.settle()
    assert s3.keys(bucket, "gis/stations") == ["gis/stations.parquet", "gis/stations.stac.json"]
    assert len(new.read("stations")) == 125
    new.cli("recall", "stations")
    new.settle()
    assert len(new.read("stations")) == 120


def test_store_is_handed_over_to_another_file_even_after_a_run_that_came_too_soon(site):
    site.deliver("stations", town.stations())
    site.settle()
    old = shutil.copy(site.config, site.root / "old.yaml")
    site.settings |= {"ledger": "state/ledger.db", "archive": "state/archive"}
    site.deliver("stations", town.stations(125))
    site.settle(status=2)
    assert "Copied" in site.cli("move", site.config, "-c", old)
    site.settle()
    assert (len(site.read("stations")), site.status()["incidents"]) == (125, [])
    assert "another project's store" in site.cli("run", "-c", old, status=2)


def test_nothing_moves_without_a_history_or_while_the_archive_is_away(site, tmp_path):
    site.settings["archive"] = "disk"
    delivery = site.deliver("stations", town.stations())
    new = Site(tmp_path / "new")
    new.configure(stations={"source": str(delivery)})
    assert "has nothing to copy" in site.cli("move", new.config, status=2)
    site.settle()
    away = (site.root / "disk").rename(tmp_path / "away")
    assert "data.parquet is missing" in site.cli("move", new.config, status=2)
    away.rename(site.root / "disk")
    site.configure(sizes={"measure": "stations"})
    site.settle()
    assert "lacks sizes" in site.cli("move", new.config)
    assert new.versions()["stations"] == site.versions()["stations"]


def test_restored_dump_is_caught_up_and_its_tables_are_still_ours(postgres, s3, tmp_path):
    def client(name, *words):
        path = program(name, *Path("/usr/lib/postgresql").glob("*/bin"))
        subprocess.run([path, *words], check=True)

    lost, bucket = postgres.new_database(postgis=True), s3.new_bucket()
    site = Site(tmp_path / "site", ledger=lost, postgis=lost, store=f"s3://{bucket}/gis")
    site.deliver("stations", town.stations(), exports=["postgis"])
    site.settle()
    client("pg_dump", "--format=custom", "--file", tmp_path / "dump", lost)
    site.deliver("stations", town.stations(125))
    site.settle()

    restored = postgres.new_database()
    client("pg_restore", "--no-owner", "--dbname", restored, tmp_path / "dump")
    site.settings |= {"ledger": restored, "postgis": restored}
    site.configure()
    assert query(restored, "SELECT count(*) FROM stations") == [(120,)]
    assert "restore the newest ledger" in site.cli("run", status=2)
    s3.client.delete_object(Bucket=bucket, Key="gis/stations.parquet")
    site.settle()
    assert query(restored, "SELECT count(*) FROM stations") == [(125,)]
    assert site.states() == {"stations": "ok"}


def test_published_files_and_tables_are_rebuilt_from_the_archive(postgres, s3, tmp_path):
    bucket, url = s3.new_bucket(), postgres.new_database(postgis=True)
    site = Site(tmp_path / "site", postgis=url, store=f"s3://{bucket}/gis")
    site.deliver("stations", town.stations(), exports=["postgis"])
    site.settle()
    published = s3.get(bucket, "gis/stations.parquet")
    s3.client.delete_object(Bucket=bucket, Key="gis/stations.parquet")
    query(url, "DROP TABLE stations")
    site.settle()
    assert s3.get(bucket, "gis/stations.parquet") == published
    assert query(url, "SELECT count(*) FROM stations") == [(120,)]
