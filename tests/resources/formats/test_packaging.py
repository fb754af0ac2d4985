"""However a dataset is wrapped, named or labelled, the same features come out."""

import gzip
import json
import shutil
import sqlite3
import zipfile
from contextlib import closing

import pyarrow as pa
import pyogrio
import pytest
import shapely
from pyproj import CRS

from spatial_assets import DeliveryError, check_delivery
from spatial_assets.demo import town
from tests.support.shapes import frame, relabelled, scatter

STATIONS = town.stations(20)
EXTENT = pytest.approx(tuple(STATIONS.to_crs(4326).total_bounds), abs=1e-7)


def zipped(folder, path, prefix=""):
    with zipfile.ZipFile(path, "a") as archive:
        for file in folder.rglob("*"):
            archive.write(file, prefix + str(file.relative_to(folder)))
    return path


@pytest.mark.parametrize(
    "suffix",
    [
        ".gpkg",
        ".shp",
        ".zip",
        ".geojson",
        ".geojsonl",
        ".fgb",
        ".parquet",
        ".gml",
        ".sqlite",
        ".tab",
    ],
)
def test_every_format_gives_the_same_features_under_an_awkward_name(tmp_path, suffix):
    layer = STATIONS.to_crs(32630)
    town.deliver(layer, tmp_path / "plain" / f"x{suffix}")
    (folder := tmp_path / "Données #1 [été]!").mkdir()
    for part in (tmp_path / "plain").iterdir():
        part.rename(folder / f"Bike hire; 100%{part.suffix.upper()}")
    before = sorted(folder.iterdir())
    report = check_delivery(folder / f"Bike hire; 100%{suffix.upper()}")
    assert (report.passed, report.features) == (True, 20)
    assert report.extent == pytest.approx(EXTENT.expected, abs=1e-6)
    assert {"station", "docks"} <= {column.name for column in report.columns}
    assert sorted(folder.iterdir()) == before


def test_sidecars_are_found_in_any_letter_case(tmp_path):
    path = town.deliver(STATIONS, tmp_path / "stations.shp")
    path.with_suffix(".dbf").rename(tmp_path / "STATIONS.Dbf")
    path.with_suffix(".prj").rename(tmp_path / "Stations.PRJ")
    report = check_delivery(path)
    assert (report.declared_crs, len(report.columns)) == ("EPSG:27700", 2)


@pytest.mark.parametrize("name", ["stations.shp", "stations.gpkg", "stations.gdb"])
def test_dataset_deep_in_a_zip_is_found_among_clutter(tmp_path, name):
    (folder := tmp_path / "parts").mkdir()
    STATIONS.to_file(folder / name, driver="OpenFileGDB" if name.endswith("gdb") else None)
    path = zipped(folder, tmp_path / "delivery.zip", "export/2026/")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(f"__MACOSX/export/2026/._{name}", "stub")
        archive.writestr("export/field list.csv", "name,meaning\n")
    assert check_delivery(path).extent == EXTENT


def test_gzip_is_unpacked(tmp_path):
    plain = town.deliver(STATIONS.to_crs(4326), tmp_path / "stations.geojson")
    (path := tmp_path / "stations.geojson.gz").write_bytes(gzip.compress(plain.read_bytes()))
    assert check_delivery(path).extent == EXTENT


def test_several_layers_are_listed_and_one_can_be_chosen(tmp_path):
    (folder := tmp_path / "parts").mkdir()
    for name, layer in (("stations", STATIONS), ("wards", town.wards())):
        layer.to_file(tmp_path / "town.gpkg", layer=name)
        layer.to_file(folder / f"{name}.shp")
    for path in (tmp_path / "town.gpkg", zipped(folder, tmp_path / "town.zip")):
        with pytest.raises(
            DeliveryError, match=r"several layers: stations, wards\. Choose one with `layer:`"
        ):
            check_delivery(path)
        with pytest.raises(DeliveryError, match='no single layer "parks"'):
            check_delivery(path, layer="parks")
        assert check_delivery(path, layer="wards").features == 9


def test_kml_folders_are_one_layer(site):
    def folder(name, *marks):
        placemarks = "".join(
            f"<Placemark><name>{m}</name><Point><coordinates>9,48</coordinates></Point></Placemark>"
            for m in marks
        )
        return f"<Folder><name>{name}</name>{placemarks}</Folder>"

    site.configure(sites={"source": "sites.kmz"})
    with zipfile.ZipFile(site.root / "sites.kmz", "w") as kmz:
        body = folder("west", "a") + folder("none") + folder("east", "b", "c")
        kmz.writestr(
            "doc.kml",
            f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{body}</Document></kml>',
        )
    site.settle()
    assert site.read("sites")[["Name", "folder"]].to_numpy().tolist() == [
        ["a", "west"],
        ["b", "east"],
        ["c", "east"],
    ]


@pytest.mark.parametrize("srs_id", [0, -1])
def test_geopackages_undefined_srs_is_no_crs(tmp_path, srs_id):
    path = town.deliver(scatter(5, (10, 10, 20, 20)), tmp_path / "sites.gpkg")
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        for table in ("gpkg_contents", "gpkg_geometry_columns"):
            database.execute(f"UPDATE {table} SET srs_id = ?", [srs_id])
    assert check_delivery(path).verdict == "undeclared"
    assert check_delivery(path, crs=4326).passed


def test_crs_is_judged_by_its_parameters_and_not_by_its_name(tmp_path):
    path = town.deliver(STATIONS.to_crs(32630), tmp_path / "stations.shp")
    assert check_delivery(path, crs=32630).passed  # Esri's WKT has no code
    prj = path.with_suffix(".prj")
    prj.write_text(prj.read_text().replace("500000.0", "510000.0"))
    assert check_delivery(path, crs=32630).verdict == "crs_changed"


def test_unknown_datum_is_refused_until_it_is_declared(tmp_path):
    path = town.deliver(STATIONS, tmp_path / "stations.shp")
    bare = CRS(
        "+proj=tmerc +lat_0=49 +lon_0=-2 +k=0.9996012717 +x_0=400000 +y_0=-100000 +ellps=airy"
    )
    path.with_suffix(".prj").write_text(bare.to_wkt("WKT1_ESRI"))
    assert check_delivery(path).verdict == "undeclared"
    assert check_delivery(path, crs=27700).extent == EXTENT


def test_modern_datum_without_a_shift_is_only_recorded(tmp_path):
    report = check_delivery(
        town.deliver(relabelled(scatter(5, (116, 39, 117, 40)), 4490), tmp_path / "a.gpkg")
    )
    assert (report.passed, report.transformation.ballpark) == (True, True)


def test_transformation_is_recorded_with_its_accuracy_and_missing_grid(tmp_path):
    used = check_delivery(town.deliver(STATIONS, tmp_path / "a.gpkg")).transformation
    assert "OSGB36 to WGS 84 (6)" in used.operations[0]
    assert (used.accuracy_m, "OSTN15" in used.missing_grids[0]) == (2, True)


@pytest.mark.parametrize("suffix", [".gpkg", ".gml", ".parquet"])
def test_northing_first_crs_is_read_the_right_way_round(tmp_path, suffix):
    layer = scatter(9, (17, 59, 17.2, 59.2))
    report = check_delivery(town.deliver(layer.to_crs(3006), tmp_path / f"a{suffix}"))
    assert report.extent == pytest.approx(tuple(layer.total_bounds), abs=1e-7)


def test_heights_stay_as_they_came_and_their_unit_is_recorded(site):
    site.deliver(
        "marks", frame([shapely.Point(1_000_000, 200_000, 250)], "EPSG:2263+6360"), crs=2263
    )
    site.settle()
    assert site.read("marks").geometry[0].z == 250
    assert "NAVD88 height (ftUS), in US survey foot" in site.cli("history", "marks")


def test_projected_geojson_needs_its_crs_to_be_set(tmp_path):
    (path := tmp_path / "a.geojson").write_text(json.dumps(STATIONS.__geo_interface__))
    assert check_delivery(path).verdict == "out_of_domain"
    assert check_delivery(path, crs=27700).extent == EXTENT


def test_geoparquet_in_native_encoding_is_read(tmp_path):
    wards = town.wards()
    wards.loc[3, "geometry"] = None
    wards.to_parquet(
        path := tmp_path / "wards.parquet", geometry_encoding="geoarrow", write_covering_bbox=True
    )
    report = check_delivery(path)
    assert ([column.name for column in report.columns], report.tally.without_geometry) == (
        ["ward"],
        1,
    )
    assert report.extent == pytest.approx(tuple(wards.to_crs(4326).total_bounds))


def test_curves_are_linearised_with_their_measures_and_that_is_recorded(site):
    site.configure(arc={"source": "arc.gpkg"})
    (text := site.root / "arc.csv").write_text(
        'n,WKT\n1,"CIRCULARSTRING M (507000 5394000 0,507100 5394100 157,507200 5394000 314)"\n'
    )
    curved = pyogrio.read_arrow(text, KEEP_GEOM_COLUMNS="NO")[1]
    table = pa.table({"geometry": curved.columns[-1]})
    pyogrio.write_arrow(
        table,
        site.root / "arc.gpkg",
        geometry_name="geometry",
        geometry_type="Unknown",
        crs="EPSG:25832",
    )
    site.settle()
    arc = site.read("arc")
    assert arc.force_2d().to_crs(25832).length[0] == pytest.approx(314.16, abs=0.1)
    measures = shapely.get_coordinates(arc.geometry[0], include_m=True)[:, 2]
    assert (measures[0], measures[-1], len(measures) > 40) == (0, 314, True)
    assert "Curves were linearised" in site.cli("history", "arc")


def test_folder_of_one_shapefile_is_a_delivery(site):
    town.deliver(STATIONS, site.root / "drop" / "export" / "stations.shp")
    site.configure(stations={"source": "drop"})
    site.settle()
    shutil.rmtree(site.root / "drop")
    assert len(site.read("stations")) == 20


@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".geojson", ".fgb", ".parquet"])
def test_rows_after_one_without_geometry_keep_their_own(site, suffix):
    layer = STATIONS.to_crs(4326)
    layer.loc[[0, 7], "geometry"] = None
    site.configure(stations={"source": f"stations{suffix}"})
    if suffix == ".fgb":
        layer.to_file(site.root / "stations.fgb", SPATIAL_INDEX="NO")
    else:
        town.deliver(layer, site.root / f"stations{suffix}")
    site.settle()
    assert (
        site.read("stations")
        .geometry.to_wkt(rounding_precision=9)
        .equals(layer.geometry.to_wkt(rounding_precision=9))
    )


def test_zip_within_a_zip_is_one_of_its_layers(tmp_path):
    town.deliver(STATIONS, tmp_path / "parts" / "stations.zip")
    town.deliver(town.wards(), tmp_path / "parts" / "wards.gpkg")
    path = zipped(tmp_path / "parts", tmp_path / "town.zip")
    with pytest.raises(DeliveryError, match="several layers: stations, wards"):
        check_delivery(path)
    assert check_delivery(path, layer="stations").extent == EXTENT


def test_geojson_that_names_an_unknown_crs_is_not_taken_for_wgs84(tmp_path):
    named = {"crs": {"type": "name", "properties": {"name": "urn:example:our-own-grid"}}}
    (path := tmp_path / "a.geojson").write_text(
        json.dumps(named | STATIONS.to_crs(4326).__geo_interface__)
    )
    assert check_delivery(path).verdict == "undeclared"


def test_gml_in_two_crss_is_refused(tmp_path):
    path = town.deliver(STATIONS.to_crs(25830), tmp_path / "a.gml")
    path.with_suffix(".xsd").unlink()
    head, _, tail = path.read_text().rpartition("::25830")
    path.write_text(f"{head}::25831{tail}")
    with pytest.raises(DeliveryError, match="several CRSs"):
        check_delivery(path, crs=25830)
