"""`order: spatial`, and reading the rows in a box."""

import geopandas
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from pmtiles.tile import zxy_to_tileid

from spatial_assets import ConfigError, read_layer
from spatial_assets.geo.hilbert import along_curve
from spatial_assets.resources.formats.artifacts import sorting
from spatial_assets.resources.formats.geoparquet import geoparquet
from tests.support.shapes import scatter

AREA, BOX = (6.0, 50.0, 8.0, 52.0), (6.5, 50.5, 6.6, 50.6)


def wells(count=3000):
    frame = scatter(count, AREA)[["geometry"]].assign(n=range(count))
    frame.loc[5, "geometry"] = None
    return frame


def test_curve_is_the_one_that_pmtiles_numbers_its_tiles_by():
    x, y = np.random.default_rng(0).integers(0, 2**20, (2, 200))
    first = zxy_to_tileid(20, 0, 0)
    expected = [
        zxy_to_tileid(20, *cell) - first for cell in zip(x.tolist(), y.tolist(), strict=True)
    ]
    assert along_curve(x, y, 20).tolist() == expected


@pytest.mark.parametrize("distinct", [1, 7, 10**6])
def test_sort_on_disk_is_a_stable_sort(tmp_path, monkeypatch, distinct):
    monkeypatch.setattr(sorting, "RUN_BYTES", 20_000)
    monkeypatch.setattr(sorting, "PIECE_BYTES", 1000)
    keys = np.random.default_rng(0).integers(0, distinct, 10_000)
    rows = pa.record_batch({"key": np.arange(len(keys))})
    batches = ((rows[at : at + 300], keys[at : at + 300]) for at in range(0, len(keys), 300))
    found = pa.Table.from_batches([*sorting.sorted_batches(batches, tmp_path)])
    assert found["key"].to_pylist() == np.argsort(keys, kind="stable").tolist()
    assert not [*tmp_path.iterdir()]


def test_sorted_layer_has_the_same_rows_in_groups_that_a_reader_can_skip(site, monkeypatch):
    monkeypatch.setattr(geoparquet, "SORTED_GROUP_BYTES", 0)
    monkeypatch.setattr(sorting, "SORTED_BATCH_BYTES", 4000)
    site.deliver("wells", wells(), exports=["gpkg"], export_crs="EPSG:25832")
    site.settle()
    before, versions = site.read("wells"), site.versions()
    site.configure(wells={"order": "spatial"})
    site.settle()

    file = site.root / "published" / "wells.parquet"
    published = geopandas.read_parquet(file)
    assert site.versions() == versions
    assert published.sort_values("n", ignore_index=True).equals(before)
    assert published.n.iloc[-1] == 5
    assert [*site.read("wells").n] == [*published.n]
    exported = geopandas.read_file(file.with_suffix(".gpkg")).to_crs(4326)
    assert exported[:-1].geom_equals_exact(published[:-1], 1e-7).all()

    groups = [
        *map(pq.ParquetFile(file).read_row_group, range(pq.read_metadata(file).num_row_groups))
    ]
    extents = [shapely.total_bounds(shapely.from_wkb(each["geometry"])) for each in groups]
    meeting = shapely.intersects(shapely.box(*np.transpose(extents)), shapely.box(*BOX))
    assert 0 < meeting.sum() < len(groups) / 5

    site.configure(wells={"order": None})
    assert "changed by someone" not in site.cli("run")
    assert geopandas.read_parquet(file).equals(before)


def test_messages_on_a_sorted_layer_give_the_deliverys_row_numbers(site):
    site.deliver("wells", wells(200), order="spatial", rules={"known": "n <> 41"})
    assert "row 42" in " ".join(site.settle(status=1).lower().split())


@pytest.mark.parametrize("order", ["as_delivered", "spatial"])
@pytest.mark.parametrize("box", [BOX, (20, 20, 21, 21), (7.9, 50, 6.1, 51)])
def test_box_gives_exactly_the_rows_that_meet_it(site, order, box):
    site.deliver("wells", rows := wells(), order=order)
    site.settle()
    west, south, east, north = box
    x, y = rows.geometry.x, rows.geometry.y
    across = x.between(west, east) if west < east else (x >= west) | (x <= east)
    found = read_layer("wells", site.config, bbox=box)
    assert sorted(found.n) == [*rows.n[across & y.between(south, north)]]


def test_box_in_metres_needs_its_crs(site):
    site.deliver("wells", wells(20))
    site.settle()
    with pytest.raises(ConfigError, match="cannot be degrees"):
        read_layer("wells", site.config, bbox=(530000, 180000, 531000, 181000))
