import gc
import os
import shutil
import socket
import tempfile
import zlib
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from spatial_assets.resources.processes.startup import COLLECT_AFTER
from tests.support import postgres as postgres_support
from tests.support.inboxes import mail_server, webhook
from tests.support.servers import STARTUP
from tests.support.site import Site
from tests.support.skips import pytest_runtest_makereport, real_data  # noqa: F401 (a hook)
from tests.support.web import publisher

MEMORY = "/dev/shm"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
# The tests start hundreds of processes on a few cores. None should compile our modules again,
# keep a pool of threads spinning, or collect garbage as it starts.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [STARTUP, os.getenv("PYTHONPATH")]))
for variable in ("DAGSTER_HOME", "SPATIAL_ASSETS_CONFIG", "PYTHONDONTWRITEBYTECODE"):
    os.environ.pop(variable, None)
# Flushing thousands of small files to a disk would take a tenth of the time.
if Path(MEMORY).is_dir() and shutil.disk_usage(MEMORY).free > 4 * 2**30:
    os.environ.setdefault("TMPDIR", MEMORY)
    tempfile.tempdir = None


def pytest_addoption(parser):
    parser.addoption(
        "--one-slow-case",
        action="store_true",
        help="Run only one case of each test that is marked slow_cases.",
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("--one-slow-case"):
        left_out = _all_but_one_slow_case(items)
        config.hook.pytest_deselected(items=[*left_out])
        items[:] = [item for item in items if item not in left_out]
    # Or the run would end with one worker on a long test, and the others idle.
    items.sort(key=lambda item: item.get_closest_marker("long") is None)


def _all_but_one_slow_case(items):
    """The case that stays goes by the test's name, so that not every test takes SQLite."""
    tests = defaultdict(list)
    for item in items:
        if item.get_closest_marker("slow_cases"):
            tests[item.path, item.originalname].append(item)
    for (_, name), cases in tests.items():
        del cases[zlib.crc32(name.encode()) % len(cases)]
    return {item for cases in tests.values() for item in cases}


def pytest_collection_finish():
    gc.freeze()  # or each collection would walk all of Dagster's and pandas' objects
    gc.set_threshold(COLLECT_AFTER)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "site")


@pytest.fixture
def busy_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        yield taken.getsockname()[1]


@pytest.fixture(scope="session")
def postgres():
    with postgres_support.cluster() as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "postgres"])
def any_ledger_site(request, tmp_path):
    """A site with each kind of ledger in turn."""
    if request.param == "sqlite":
        return Site(tmp_path / "site")
    return Site(tmp_path / "site", ledger=request.getfixturevalue("postgres").new_database())


@pytest.fixture
def grid_server(monkeypatch, tmp_path):
    """Stands in for PROJ's own, with two real grids that are kept outside the repository."""
    grids = real_data("grids/*.tif")
    with publisher() as server:
        server.folder = shutil.copytree(grids[0].parent, tmp_path / "grids")
        for grid in grids:
            server.offer(f"/{grid.name}", grid.read_bytes())
        monkeypatch.setenv("PROJ_NETWORK_ENDPOINT", server.origin)
        yield server


@pytest.fixture
def real_layer(tmp_path):
    """Gives a copy of one of the public layers that are kept outside the repository."""
    folder = real_data("data/INDEX.tsv")[0].parent
    return lambda name: Path(shutil.copyfile(folder / name, tmp_path / name))


@pytest.fixture
def mail():
    with mail_server() as server:
        yield server


@pytest.fixture
def hook():
    with webhook() as server:
        yield server
