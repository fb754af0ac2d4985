"""Parquet says much of its geometry by default, and each word counts."""

import json

import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from pyproj import CRS

from spatial_assets import DeliveryError, check_delivery
from spatial_assets.demo import town
from spatial_assets.resources.formats.core.batches import BATCH_BYTES
from spatial_assets.resources.formats.geoparquet import geoparquet
from tests.support.reading import columns_of

POINT, IN_UTM = shapely.Point(9.1, 48.7).wkb, shapely.Point(507350, 5394100).wkb
FLIGHT = shapely.LineString([(-74, 40.7), (2.35, 48.85)]).wkb


class GeoArrow(pa.ExtensionType):
    """Arrow writes this as Parquet's own GEOMETRY or GEOGRAPHY."""

    def __init__(self, described):
        self.described = described
        super().__init__(pa.binary(), "geoarrow.wkb")

    def __arrow_ext_serialize__(self):
        return json.dumps(self.described).encode()

    @classmethod
    def __arrow_ext_deserialize__(cls, storage, described):
        return cls(json.loads(described))


def typed(path, metadata=None, **columns):
    table = pa.table(
        {
            name: pa.ExtensionArray.from_storage(GeoArrow(described), pa.array([wkb]))
            for name, (wkb, described) in columns.items()
        }
    )
    with pq.ParquetWriter(path, table.schema, store_schema=False) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata(metadata or {})
    return path


def described(path, wkb, columns=None, **description):
    geo = {"primary_column": "geom", "columns": {"geom": {"encoding": "WKB", **description}}}
    table = pa.table({**(columns or {}), "geom": wkb}, metadata={"geo": json.dumps(geo)})
    pq.write_table(table, path, compression="zstd")
    return path


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.parquet"


def test_default_crs_is_a_declaration_and_null_is_none(path):
    assert check_delivery(described(path, [POINT]), crs=4230).verdict == "crs_changed"
    assert check_delivery(described(path, [POINT], crs=None)).verdict == "undeclared"
    assert check_delivery(described(path, [POINT], crs=None), crs=4230).passed


@pytest.mark.parametrize("crs", ["srid:25832", "25832", "EPSG:25832", "projjson:ours"])
def test_each_way_to_name_a_crs_is_read(path, crs):
    typed(path, {"ours": CRS(25832).to_json()}, geom=(IN_UTM, {"crs": crs}))
    assert check_delivery(path).extent[:2] == pytest.approx((9.1, 48.7), abs=1e-3)


def test_srid_zero_is_no_crs(path):
    assert check_delivery(typed(path, geom=(POINT, {"crs": "srid:0"}))).verdict == "undeclared"


def test_spherical_edges_are_followed(path):
    assert check_delivery(described(path, [FLIGHT])).extent.north == 48.85
    described(path, [FLIGHT], edges="spherical")
    assert check_delivery(path).extent.north == pytest.approx(52.32, abs=0.02)
    typed(path, geom=(FLIGHT, {"crs": "OGC:CRS84", "edges": "spherical"}))
    assert check_delivery(path).extent.north == pytest.approx(52.32, abs=0.02)


def test_second_geometry_column_waits_for_a_choice(path):
    typed(path, site=(POINT, {"crs": "OGC:CRS84"}), route=(FLIGHT, {"crs": "OGC:CRS84"}))
    with pytest.raises(DeliveryError, match="site, route"):
        check_delivery(path)
    assert check_delivery(path, layer="route").geometry_types == ["LineString"]


def test_view_types_are_read(site, path):
    names = pa.array(["a", None], pa.string_view())
    described(path, pa.array([POINT, None], pa.binary_view()), {"name": names})
    site.configure(sites={"source": str(path)})
    site.settle()
    assert site.read("sites").geometry[0].wkb == POINT


def test_long_text_that_repeats_comes_in_small_batches(path):
    text = pa.DictionaryArray.from_arrays(pa.array([0] * 3000), ["x" * 100_000])
    geo = {"primary_column": "geom", "columns": {"geom": {"encoding": "WKB"}}}
    table = pa.table({"text": text, "geom": [POINT] * 3000})
    with pq.ParquetWriter(path, table.schema, store_schema=False) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"geo": json.dumps(geo)})
    with geoparquet.read(path) as features:
        sizes = [batch.nbytes for batch in features.batches]
    assert sum(sizes) > 3000 * 100_000
    assert max(sizes) < 10 * BATCH_BYTES


def test_collections_nested_past_the_limit_are_refused(path):
    with pytest.raises(DeliveryError, match="nested past the limit"):
        check_delivery(described(path, [b"\x01\x07\0\0\0\x01\0\0\0" * 100_000 + POINT]))


@pytest.mark.parametrize(
    ("index", "column"),
    [
        (pandas.Index(["P-17", "P-22", "P-90"]), "index"),
        (pandas.Index([4, 9, 11]), "index"),
        (pandas.RangeIndex(101, 104), "index"),
        (pandas.RangeIndex(3, name="plot"), "plot"),
        (pandas.RangeIndex(3), None),
        (pandas.Index([0, 1, 2]), None),
    ],
)
def test_pandas_index_is_kept_unless_it_only_numbers_the_rows(tmp_path, index, column):
    town.stations(3)[["geometry"]].set_axis(index).to_parquet(path := tmp_path / "a.parquet")
    read = columns_of(path)
    del read["geometry"]
    assert read == ({column: [*index]} if column else {})
