import io
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import geopandas
import pytest

from spatial_assets.demo import town
from spatial_assets.resources.errors import ConfigError, DeliveryError, StillArrivingError
from spatial_assets.resources.sources.files import FileSource, _save
from spatial_assets.resources.storage.store import Store, location
from tests.support.object_store import object_store
from tests.support.site import Site


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with object_store(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def bucket(s3):
    return s3.new_bucket()


@pytest.fixture
def store(bucket, tmp_path):
    root = location(f"s3://{bucket}", tmp_path)
    return Store(root / "published", root / "archive", tmp_path / "work")


def test_layer_lives_its_whole_life_in_a_bucket(s3, bucket, tmp_path):
    def published():
        return len(geopandas.read_parquet(io.BytesIO(s3.get(bucket, "gis/stations.parquet"))))

    site = Site(tmp_path / "site", store=f"s3://{bucket}/gis", keep_versions=2)
    for count in (120, 121, 122):
        site.deliver("stations", town.stations(count), exports=["gpkg"])
        site.cli("run")
    assert published() == len(site.read("stations")) == 122
    assert len({key.split("/")[4] for key in s3.keys(bucket, "_archive/gis/versions/")}) == 2
    assert sorted(s3.keys(bucket, "gis")) == [
        "gis/.stations.receipt",
        "gis/catalog.json",
        "gis/stations.gpkg",
        "gis/stations.parquet",
        "gis/stations.stac.json",
    ]

    site.deliver("stations", town.mislabelled(town.stations(123), really=3857))
    site.cli("run", status=1)
    assert published() == 122
    assert any(key.endswith("offending.gpkg") for key in s3.keys(bucket, "_archive/gis/quarantine"))
    site.cli("repair", "stations", "--crs", "EPSG:3857")
    site.cli("run")
    assert published() == 123

    site.cli("recall", "stations")
    site.configure(stations={"exports": None})
    site.cli("run")
    assert published() == 122
    assert s3.keys(bucket, "gis/stations") == ["gis/stations.parquet", "gis/stations.stac.json"]
    assert not (site.root / "published").exists()


def test_reader_sees_a_whole_file_while_others_are_published(s3, bucket, store, tmp_path):
    contents = [bytes([n]) * (2**20 + n) for n in range(4)]
    for number, content in enumerate(contents):
        (tmp_path / str(number)).write_bytes(content)
    store.publish(tmp_path / "0", "a", confirm=str)
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(lambda: [store.publish(tmp_path / n, "a", str) for n in "123123"])
        while not writing.done():
            assert s3.get(bucket, "published/a") in contents
        writing.result()
    assert s3.get(bucket, "published/a") == contents[3]
    assert s3.keys(bucket, "published") == ["published/a"]


def test_folder_is_fetched_whole_after_one_of_its_files(s3, bucket, store, tmp_path):
    for key in ("v/", "v/a", "v/deep/b", "v2/c"):
        s3.put(bucket, f"archive/{key}", key.encode() * (key != "v/"))
    assert store.fetch("v/a", tmp_path).read_bytes() == b"v/a"
    folder = store.fetch("v", tmp_path)
    assert {path.name for path in folder.rglob("*")} == {"a", "deep", "b"}


def test_discarding_a_folder_spares_one_whose_name_starts_alike(s3, bucket, store):
    for key in ("archive/arrival-1/a", "archive/arrival-10/a"):
        s3.put(bucket, key, b"x")
    for _ in range(2):
        store.discard("arrival-1")
    assert s3.keys(bucket) == ["archive/arrival-10/a"]
    assert not store.holds("arrival-1")


def test_unchanged_object_is_not_downloaded_again(s3, bucket, site, tmp_path):
    for part in town.deliver(town.wards(), tmp_path / "made" / "wards.shp").parent.iterdir():
        s3.put(bucket, f"in/{part.name}", part.read_bytes())
    site.configure(wards={"source": f"s3://{bucket}/in/wards*", "matches": "newest"})
    site.settle()
    assert site.read("wards")["ward"].tolist() == [*town.WARDS]
    downloads = s3.requests(f"GET /{bucket}/in/")
    site.settle()
    time.sleep(1)  # S3 dates an upload to the second
    s3.put(bucket, "in/wards.dbf", (tmp_path / "made" / "wards.dbf").read_bytes())
    site.settle()
    assert s3.requests(f"GET /{bucket}/in/") == downloads > 0
    arrival = site.project.ledger.snapshot().arrived["wards"]
    assert (arrival.seen_at - arrival.arrived_at).total_seconds() >= 1

    renamed = town.deliver(town.wards().assign(ward="New"), tmp_path / "made" / "wards.shp")
    s3.put(bucket, "in/wards.dbf", renamed.with_suffix(".dbf").read_bytes())
    site.settle()
    assert set(site.read("wards")["ward"]) == {"New"}


def test_glob_takes_the_newest_object_at_a_cost_that_ignores_their_number(s3, bucket, tmp_path):
    source, costs = FileSource(f"s3://{bucket}/in/day-??.gpkg", tmp_path), []
    for days in (range(2), range(2, 30)):
        for day in days:
            s3.put(bucket, f"in/day-{day:02}.gpkg", b"x")
        before, sighting = s3.requests(bucket), source.stamp()
        costs.append(s3.requests(bucket) - before)
    assert (sighting.name, len(sighting.passed_over)) == ("day-29.gpkg", 29)
    assert costs[0] == costs[1]


def test_object_replaced_while_it_is_read_is_still_arriving(s3, bucket, tmp_path, monkeypatch):
    def interrupted(blocks, target):
        next(blocks)
        s3.put(bucket, "a.zip", bytes(60 * 2**20))
        list(blocks)

    s3.put(bucket, "a.zip", os.urandom(60 * 2**20))  # more than s3fs reads ahead
    monkeypatch.setattr("spatial_assets.resources.sources.files.save", interrupted)
    with pytest.raises(StillArrivingError):
        _save(location(f"s3://{bucket}/a.zip", tmp_path), tmp_path / "a.zip")


def test_missing_bucket_and_object_end_in_a_sentence(s3, bucket, tmp_path):
    site = Site(tmp_path / "site", store="s3://no-such-bucket/gis")
    site.deliver("stations", town.stations())
    site.configure(wards={"source": f"s3://{bucket}/wards.zip"})
    output = " ".join(site.cli("run", status=2).split())
    assert "bucket does not exist" in output
    assert f"nothing is at s3://{bucket}/wards.zip" in output
    assert set(site.states().values()) == {"never_built"}


def test_credentials_in_the_url_are_refused_and_not_repeated(tmp_path):
    with pytest.raises(ConfigError, match="AWS_ACCESS_KEY_ID") as raised:
        location("s3://key:s3cret/more@bucket/gis", tmp_path)
    assert "s3cret" not in str(raised.value)


def test_missing_extra_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    with pytest.raises(ConfigError, match=r"pip install 'spatial-assets\[s3\]'"):
        location("s3://bucket/gis", tmp_path)


def test_glob_of_objects_needs_matches_once_it_has_several(s3, bucket, tmp_path):
    def put(name):
        s3.put(bucket, f"in/{name}", town.deliver(town.wards(), tmp_path / name).read_bytes())

    source = FileSource(f"s3://{bucket}/in/wards_*.gpkg", tmp_path)
    put("wards_ann.gpkg")
    assert source.snapshot(tmp_path / "first").path.name == "wards_ann.gpkg"
    put("wards_bob.gpkg")
    newest = replace(source, matches="newest")
    assert newest.snapshot(tmp_path / "newest").path.name == "wards_bob.gpkg"
    with pytest.raises(DeliveryError, match="`matches: newest`"):
        source.snapshot(tmp_path / "second")


def test_rename_moves_a_layer_within_its_bucket(s3, bucket, tmp_path):
    site = Site(tmp_path / "site", store=f"s3://{bucket}/gis")
    site.deliver("stations", town.stations())
    site.settle()
    version = site.versions()["stations"]
    site.rename("stations", "docks")
    site.settle()
    assert site.versions() == {"docks": version}
    assert len(geopandas.read_parquet(io.BytesIO(s3.get(bucket, "gis/docks.parquet")))) == 120
    assert [key for key in s3.keys(bucket) if "/stations/" in key or "/stations." in key[:13]] == []
