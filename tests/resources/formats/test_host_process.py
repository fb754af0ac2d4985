"""A program that calls the library keeps its own GDAL, warnings and imports as they were."""

import subprocess
import sys
import warnings

import pyarrow as pa
import pyogrio
import pytest
import shapely

from spatial_assets.demo import town
from spatial_assets.resources.formats.core.features import Features, ReadOptions
from spatial_assets.resources.formats.gdal.writer import write_layer
from spatial_assets.resources.formats.reading import open_features

STATIONS = town.stations(5).to_crs(4326)
# Before the drivers were left alone, a few checks were enough for a crash.
CHECKS = 30

# Each host is a process of its own: it may crash, and it must start before the library is imported.
HOST = """
import sys, threading, warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pyogrio

delivery, vrt, checks = sys.argv[1:]
OPTIONS = ["GDAL_SKIP", "GML_FIELDTYPES", "GML_DOWNLOAD_SCHEMA", "OGR_ARROW_MEM_LIMIT"]
pyogrio.set_gdal_config_options({"GML_FIELDTYPES": "OWN", "OGR_ARROW_MEM_LIMIT": "123456789"})

def gdal_state():
    options = [pyogrio.get_gdal_config_option(name) for name in OPTIONS]
    return list(pyogrio.list_drivers()), options, dict(pyogrio._geometry.GEOMETRY_TYPES)

def python_state():
    return list(warnings.filters), list(sys.meta_path), list(sys.path)

own_gdal = gdal_state()
from spatial_assets import DeliveryError, check_delivery

def check_both():
    assert check_delivery(delivery).features == 5
    with suppress(DeliveryError):
        check_delivery(vrt)
        raise AssertionError("the VRT was read")
"""


def run_host(tmp_path, program):
    delivery = town.deliver(STATIONS, tmp_path / "a.gpkg")
    layer = pyogrio.list_layers(delivery)[0, 0]
    (vrt := tmp_path / "links.dat").write_text(
        f'<OGRVRTDataSource><OGRVRTLayer name="{layer}"><SrcDataSource>{delivery}</SrcDataSource>'
        "</OGRVRTLayer></OGRVRTDataSource>"
    )
    command = [sys.executable, "-c", HOST + program, delivery, vrt, str(CHECKS)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_host_thread_keeps_its_drivers_and_options_throughout_checks(tmp_path):
    program = """
started, done = threading.Event(), threading.Event()

def use_gdal():
    while not done.is_set():
        started.set()
        assert pyogrio.read_info(vrt)["features"] == 5
        assert gdal_state() == own_gdal

with ThreadPoolExecutor(1) as pool:
    host = pool.submit(use_gdal)
    started.wait()
    sys.setswitchinterval(1e-4)  # so that the two threads interleave finely
    try:
        for _ in range(int(checks)):
            check_both()
    finally:
        done.set()
    host.result()
"""
    host = run_host(tmp_path, program)
    assert host.returncode == 0, host.stderr


def test_host_is_the_same_after_a_check_as_before(tmp_path):
    program = """
import pyarrow.compute, pyproj, scipy.spatial, shapely  # some add warning filters as they load

own_python = python_state()
check_both()
assert gdal_state() == own_gdal
assert python_state() == own_python
"""
    host = run_host(tmp_path, program)
    assert host.returncode == 0, host.stderr


def test_code_that_runs_between_batches_has_its_own_options_and_filters(tmp_path):
    def state():
        return pyogrio.get_gdal_config_option("GML_FIELDTYPES"), list(warnings.filters)

    path, before = town.deliver(STATIONS, tmp_path / "a.gpkg"), state()
    with open_features(path, ReadOptions()) as features:
        assert [state() for _ in features.batches] == [before]


@pytest.mark.filterwarnings("error")
def test_measures_with_no_crs_are_written_and_read_with_no_warning_and_no_filter(tmp_path):
    wkb = shapely.to_wkb(shapely.from_wkt("POINT M (1 2 3)"), flavor="iso")
    before, meanwhile = list(warnings.filters), []

    def batches():
        meanwhile.append(list(warnings.filters))
        yield pa.record_batch({"geometry": [wkb]})

    path = tmp_path / "a.gpkg"
    write_layer(Features(pa.schema([]), batches(), None), path, "a", ["Point M"])
    assert meanwhile == [before]
    with open_features(path, ReadOptions()) as features:
        assert features.crs is None
        assert next(features.batches)["geometry"].to_pylist() == [wkb]
