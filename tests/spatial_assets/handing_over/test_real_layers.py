"""Real layers, through every export and a real PostGIS, and back again after a recall."""

import os
import subprocess

import geopandas
import numpy as np
import pytest
import shapely

from spatial_assets.demo import town
from tests.support.catalog import assert_catalog_is_true
from tests.support.postgres import query
from tests.support.servers import program

FILES = {"gpkg": ".gpkg", "fgb": ".fgb", "shp": ".shp.zip", "geojson": ".geojson", "csv": ".csv"}


@pytest.fixture
def url(site, postgres):
    site.settings["postgis"] = postgres.new_database(postgis=True)
    return site.settings["postgis"]


def by_ogr2ogr(delivery, crs):
    """With none of the grids that Debian gives it."""
    data, result = delivery.with_name("proj"), delivery.with_name("theirs.gpkg")
    data.mkdir(parents=True)
    (data / "proj.db").symlink_to("/usr/share/proj/proj.db")
    source = f"/vsizip/{delivery}" if delivery.suffix == ".zip" else delivery
    command = [program("ogr2ogr"), "-nlt", "GEOMETRY", "-t_srs", f"EPSG:{crs}", result, source]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | {"PROJ_DATA": data})
    return geopandas.read_file(result)


def exports(site, url, name):
    """The geometry of each, in the order of the rows' numbers."""
    found = {}
    for kind, suffix in FILES.items():
        layer = geopandas.read_file(site.root / "published" / f"{name}{suffix}")
        found[kind] = layer.geometry[np.argsort(layer["n"].astype(int))].to_numpy()
    rows = query(url, f"SELECT ST_AsBinary(geom) FROM {name} ORDER BY n")
    return found | {"postgis": shapely.from_wkb([bytes(wkb) for (wkb,) in rows])}


def vertices(geometries):
    """Whichever way a format winds its rings."""
    return shapely.get_coordinates(shapely.normalize(geometries))


def comment(url, table):
    return query(url, "SELECT obj_description(%s::regclass)", [table])[0][0]


@pytest.mark.parametrize(
    ("file", "crs", "kind", "tolerance"),
    [
        ("london_boroughs.zip", 27700, "POLYGON", 0),
        ("london_cycle_hire.geojson", 27700, "POINT", 0.01),
        ("koeln_streets.zip", 25832, "MULTILINESTRING", 0.01),
        ("koeln_districts.zip", 31466, "POLYGON", 0.01),
        ("alaska.zip", 2964, "POLYGON", 0),
        ("alaska.zip", 3338, "POLYGON", 0.01),
        ("nc_counties.zip", 4267, "MULTIPOLYGON", 0),
        ("nc_counties.zip", 32119, "MULTIPOLYGON", 0.01),
    ],
)
@pytest.mark.slow_cases
def test_every_export_has_the_right_numbers_and_follows_a_recall(
    site, url, real_layer, file, crs, kind, tolerance
):
    layer = geopandas.read_file(original := real_layer(file))
    layer = layer.drop(columns=[c for c in layer if c.lower() == "fid"]).assign(n=range(len(layer)))
    settings = {"invalid": "repair", "export_crs": crs, "exports": [*FILES, "postgis"]}
    site.deliver("theirs", layer, ".parquet", **settings)
    site.settle()
    sound, first = layer.is_valid.to_numpy(), exports(site, url, "theirs")
    wanted = (by_ogr2ogr(original, crs) if tolerance else layer).geometry.to_numpy()
    # Beyond every datum shift ogr2ogr takes none, and we keep to where the layer is published.
    published = site.read("theirs").to_crs(crs).geometry.to_numpy()
    is_beyond = sound & (shapely.hausdorff_distance(wanted, published) > 100) & bool(tolerance)
    assert is_beyond.sum() == (9 if crs == 3338 else 0)
    assert (shapely.hausdorff_distance(first["gpkg"], published)[is_beyond] < 2).all()
    sound = sound & ~is_beyond
    for name, geometries in first.items():
        assert shapely.is_valid(geometries).all(), name
        if name == "geojson":
            assert np.array_equal(vertices(geometries), vertices(site.read("theirs").geometry))
        else:
            gaps = vertices(geometries[sound]) - vertices(wanted[sound])
            assert np.abs(gaps).max() <= tolerance, name
    assert query(url, "SELECT type, srid FROM geometry_columns") == [(kind, crs)]

    site.deliver("theirs", layer[:-3])
    site.settle()
    assert {len(each) for each in exports(site, url, "theirs").values()} == {len(layer) - 3}
    site.cli("recall", "theirs")
    assert "DO NOT USE" in comment(url, "theirs")
    assert site.deprecated() == {"theirs"}
    site.settle()
    for name, geometries in exports(site, url, "theirs").items():
        assert np.array_equal(shapely.to_wkb(geometries), shapely.to_wkb(first[name])), name
    assert f"version: {site.versions()['theirs']}; deprecated: false" in comment(url, "theirs")
    assert_catalog_is_true(site)


def test_table_below_a_recall_says_so_until_it_is_mended_or_no_longer_kept_up(site, url):
    query(url, 'CREATE SCHEMA "Open data"')
    table = '"Open data"."Ward sizes"'
    site.deliver("wards", town.wards(), exports=["postgis"])
    named = {"export_schema": "Open data", "export_table": "Ward sizes"}
    site.configure(sizes={"measure": "wards", "exports": ["postgis"], **named})
    site.settle()
    site.cli("recall", "wards")
    assert "built from a recalled version" in comment(url, table)
    site.cli("accept", "wards")
    assert "deprecated: false" in comment(url, table)
    del site.layers["sizes"]
    site.configure(wards={"export_table": "wards_2"})
    site.settle()
    assert all("no longer updated" in comment(url, each) for each in (table, "wards"))
    site.configure(sizes={"measure": "wards", "exports": ["postgis"], **named})
    site.settle()
    assert "no longer updated" not in comment(url, table) + comment(url, "wards_2")


def test_recall_reaches_exports_that_have_just_been_taken_off_the_list(site, url):
    site.deliver("wards", town.wards(), exports=["postgis", "csv"])
    site.settle()
    site.configure(wards={"exports": None})
    site.cli("recall", "wards")
    assert "DO NOT USE" in comment(url, "wards")
    assert site.catalog()["wards"].assets["csv"].extra_fields["deprecated"]


def test_table_can_be_multi_from_the_start_and_says_when_it_is_behind(site, url):
    site.deliver("wards", town.wards(), exports=["postgis"])
    site.settle()
    site.configure(wards={"export_multi": True})
    site.settle()
    assert query(url, "SELECT type FROM geometry_columns") == [("MULTIPOLYGON",)]
    site.configure(wards={"source": "new.parquet"})
    town.deliver(town.wards().assign(note="a\0b"), site.root / "new.parquet")
    site.settle(status=2)
    assert f"not yet exported: version {site.versions()['wards']}" in comment(url, "wards")


def test_empty_geometry_does_not_cost_a_table_its_heights(site, url):
    lines = town.streets()[:3].force_3d(5).to_frame("geometry")
    lines.loc[2, "geometry"] = shapely.LineString()
    site.deliver("lines", lines, ".parquet", exports=["postgis"])
    site.settle()
    assert query(url, "SELECT type, coord_dimension FROM geometry_columns") == [("LINESTRING", 3)]
