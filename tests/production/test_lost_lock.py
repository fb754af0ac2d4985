"""A worker that is cut off in the middle of a write to S3, and then comes back, changes nothing."""

import io
import os
import re
import threading
from contextlib import contextmanager

import geopandas
import pytest

from spatial_assets.demo import town
from spatial_assets.resources.storage import objects
from spatial_assets.resources.storage.store import install, location
from tests.support.object_store import object_store, relay
from tests.support.postgres import cut_off_clients
from tests.support.site import Site

STATIONS = town.stations().to_crs(4326)
PATIENCE_S = 120
FINISHING_THE_UPLOAD = r"POST \S+/published/stations.parquet\?uploadId"


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with object_store(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def site(s3, postgres, tmp_path):
    bucket = s3.new_bucket()
    site = Site(tmp_path / "site", store=f"s3://{bucket}/published", ledger=postgres.new_database())
    site.bucket = bucket
    site.configure(stations={"source": str(tmp_path / "stations.gpkg")})
    site.deliver("stations", STATIONS[:107])
    site.settle()
    return site


def contents(s3, site):
    return {key: s3.get(site.bucket, key) for key in s3.keys(site.bucket)}


def published_rows(s3, site):
    content = s3.get(site.bucket, "published/stations.parquet")
    return len(geopandas.read_parquet(io.BytesIO(content)))


@contextmanager
def worker_cut_off(s3, site, at):
    """Another machine's run stalls at this request and loses its lock, and later goes on."""
    stalled, released = threading.Event(), threading.Event()

    def stall(request):
        if re.match(at, request.requestline):
            stalled.set()
            released.wait(PATIENCE_S)

    worker = Site(site.root.with_name("worker"), **site.settings)
    worker.configure(**site.layers)
    with relay(s3, stall) as environment, worker.start("run", env=environment) as run:
        try:
            assert stalled.wait(PATIENCE_S)
            cut_off_clients(site.settings["ledger"])
            yield
            before = contents(s3, site), site.history("stations")
        finally:
            released.set()
        output = run.stdout.read()
    assert (run.returncode, "lock on stations was lost" in output) == (2, True), output
    assert (contents(s3, site), site.history("stations")) == before
    assert site.states() == {"stations": "ok"}


@pytest.mark.parametrize(
    "at",
    [
        r"PUT \S+/published/.stations.receipt",
        r"PUT \S+/published/stations.parquet",
        FINISHING_THE_UPLOAD,
        r"PUT \S+/published/stations.stac.json",
    ],
)
@pytest.mark.slow_cases
def test_late_write_does_not_put_an_older_version_over_a_newer(s3, site, at):
    site.deliver("stations", STATIONS[:108])
    with worker_cut_off(s3, site, at):
        site.deliver("stations", STATIONS[:109])
        site.settle()
    assert published_rows(s3, site) == 109


def test_late_write_does_not_publish_a_version_that_was_recalled_meanwhile(s3, site):
    site.deliver("stations", STATIONS[:108])
    with worker_cut_off(s3, site, FINISHING_THE_UPLOAD):
        site.cli("recall", "stations")
        site.settle()  # the object holds the good version still, so its ETag stays the same
    assert published_rows(s3, site) == 107


def test_object_that_someone_replaced_is_kept_in_the_archive(s3, site):
    s3.put(site.bucket, "published/stations.parquet", b"my own")
    site.settle()
    (kept,) = site.status()["kept"]
    assert s3.get(site.bucket, kept.removeprefix(f"s3://{site.bucket}/")) == b"my own"
    assert published_rows(s3, site) == 107


def test_server_that_has_no_conditional_writes_can_still_be_published_to(s3, site):
    def refuse_conditions(request):
        has_condition = "If-Match" in request.headers or "If-None-Match" in request.headers
        return "NotImplemented" if has_condition and request.command != "GET" else None

    site.deliver("stations", STATIONS[:108])
    with relay(s3, refuse_conditions) as environment, site.start("run", env=environment) as run:
        output = run.stdout.read()
    assert (run.returncode, published_rows(s3, site)) == (0, 108), output


def test_large_file_arrives_whole_in_several_parts(s3, tmp_path, monkeypatch):
    monkeypatch.setattr(objects, "PART_BYTES", 5 * 2**20)  # the least that S3 takes
    bucket, content = s3.new_bucket(), os.urandom(11 * 2**20)
    (tmp_path / "large").write_bytes(content)
    install(tmp_path / "large", location(f"s3://{bucket}/large", tmp_path), move=False)
    assert (s3.get(bucket, "large"), s3.requests(f"PUT /{bucket}/large?")) == (content, 3)
