"""`matches: all`."""

import shutil

import geopandas as gpd
import pytest

from spatial_assets.demo import town

STATIONS = town.stations(300).assign(n=range(300))
SHEETS = {1: STATIONS[:200], 2: STATIONS[200:298], 10: STATIONS[298:]}


def sheets(site, ending=".gpkg", pattern="sheet_{}", **changed):
    site.configure(sheets={"source": f"incoming/sheet_*{ending}", "matches": "all"})
    shutil.rmtree(site.root / "incoming", ignore_errors=True)
    for number, frame in SHEETS.items():
        if (frame := changed.get(f"sheet_{number}", frame)) is not None:
            town.deliver(frame, site.root / "incoming" / (pattern.format(number) + ending))


@pytest.mark.parametrize("ending", [".gpkg", ".shp", ".zip", ".geojson", ".parquet"])
@pytest.mark.slow_cases
def test_every_match_is_read_in_the_order_of_its_number(site, ending):
    sheets(site, ending)
    assert "300 features from EPSG:27700, in 3 parts" in site.cli("run")
    assert site.read("sheets")["n"].tolist() == [*range(300)]
    version = site.versions()
    for file in (site.root / "incoming").iterdir():
        file.touch()
    site.settle()
    assert site.versions() == version


def test_every_dataset_in_a_zip_is_read_and_layer_narrows_them(site):
    sheets(site, ".shp")
    (site.root / "incoming" / "fields.csv").write_text("name,meaning\nn,a number\n")
    shutil.make_archive(site.root / "all", "zip", site.root / "incoming")
    site.configure(sheets={"source": "all.zip"})
    assert "These files were skipped, as they hold no spatial data: fields.csv" in site.cli("run")
    assert len(site.read("sheets")) == 300
    site.configure(first={"source": "all.zip", "matches": "all", "layer": "sheet_1*"})
    site.settle()
    assert len(site.read("first")) == 202


def test_table_stops_the_parts_only_if_its_encoding_hides_what_it_is(site):
    sheets(site, ".shp")
    site.configure(sheets={"source": "incoming"})
    (site.root / "incoming" / "encoding.csv").write_text("name,meaning\nn,a number\n")
    site.settle()
    (site.root / "incoming" / "more.csv").write_bytes("Straße,x,y\nA,1,2\n".encode("cp1252"))
    assert "Name the file's encoding" in site.settle(status=2)


@pytest.mark.parametrize("rest", [None, STATIONS[:0]])
def test_small_part_that_goes_missing_is_a_rejection_until_accepted(site, rest):
    sheets(site)
    site.settle()
    sheets(site, sheet_10=rest)
    assert "sheet_10.gpkg is missing or empty" in site.settle(status=1)
    assert len(site.read("sheets")) == 300
    site.cli("accept", "sheets")
    site.settle()
    assert len(site.read("sheets")) == 298


def test_parts_with_a_new_date_in_their_names_are_the_same_parts(site):
    sheets(site, pattern="sheet_{}_2024-03-01")
    site.settle()
    sheets(site, pattern="sheet_{}_2024-04-01")
    site.settle()
    sheets(site, pattern="sheet_{}_2024-05-01", sheet_10=None)
    assert "sheet_10_2024-04-01.gpkg is missing" in site.settle(status=1)


def test_two_versions_of_one_part_are_not_added_up(site):
    sheets(site, pattern="sheet_{}_2024-03-01")
    site.settle()
    town.deliver(SHEETS[2], site.root / "incoming" / "sheet_2_2024-04-01.gpkg")
    assert "sheet_2_2024-03-01.gpkg, sheet_2_2024-04-01.gpkg are versions" in site.settle(status=1)


def test_archive_beside_its_own_contents_is_not_added_up(site):
    site.configure(sheets={"source": "incoming", "matches": "all"})
    packed = town.deliver(STATIONS, site.root / "incoming" / "all.zip")
    shutil.unpack_archive(packed, packed.parent)
    assert "rows would double" in site.settle(status=1)


def test_month_that_goes_missing_is_not_replaced_by_the_next(site):
    site.configure(permits={"source": "permits_*.gpkg", "matches": "all"})
    for month in range(1, 5):
        town.deliver(STATIONS[month::4], site.root / f"permits_2024-0{month}.gpkg")
        if month == 3:
            site.settle()
    (site.root / "permits_2024-02.gpkg").unlink()
    assert "permits_2024-02.gpkg is missing" in site.settle(status=1)


def test_part_in_another_crs_is_named(site):
    sheets(site, sheet_2=SHEETS[2].to_crs(4326))
    assert "sheet_2.gpkg has EPSG:4326, but sheet_1.gpkg, sheet_10.gpkg have" in site.settle(
        status=2
    )


def test_part_under_the_wrong_label_is_named(site):
    sheets(site)
    site.settle()
    sheets(site, sheet_2=town.mislabelled(SHEETS[2], really=3857, label=27700))
    told = site.settle(status=1)
    assert "EPSG:3857" in told
    assert "They are in sheet_2.gpkg." in told
    rows = gpd.read_file(next(site.root.glob(".spatial-assets/quarantine/*/*/offending.gpkg")))
    assert (rows["row"][0], rows["part"][0]) == (201, "sheet_2.gpkg, row 1")


@pytest.mark.parametrize(
    ("part", "told"),
    [
        (SHEETS[2].drop(columns="n"), 'column "n" is not in sheet_2.gpkg'),
        (SHEETS[2].assign(extra=1), 'column "extra" is only in sheet_2.gpkg'),
        (SHEETS[2].assign(n="x"), "int64 in sheet_1.gpkg and string in sheet_2.gpkg"),
    ],
)
@pytest.mark.slow_cases
def test_part_with_other_columns_is_named_unless_they_are_not_published(site, part, told):
    sheets(site, sheet_2=part)
    assert told in site.settle(status=1)
    site.configure(sheets={"columns": [STATIONS.columns[0]]})
    site.settle()


def test_tables_are_typed_as_one(site):
    site.configure(sites={"source": "part_*.csv", "matches": "all"})
    (site.root / "part_1.csv").write_text("zip,h,note,lon,lat\n10115,1,,9.1,48.7\n")
    (site.root / "part_2.csv").write_text("lat,lon,ZIP,h,note\n48.8,9.2,00420,1.5,3\n")
    site.settle()
    read = site.read("sites")
    assert (read["zip"].tolist(), read["h"].tolist()) == (["10115", "00420"], [1, 1.5])
    assert (read["note"][1], read.geometry.x.tolist()) == (3, [9.1, 9.2])


def test_part_that_cannot_be_read_is_named(site):
    sheets(site, ".zip")
    (site.root / "incoming" / "sheet_2.zip").write_bytes(b"PK\x03\x04 and no more")
    assert "sheet_2.zip" in site.settle(status=2)
    assert site.published() == {}


def test_ids_of_one_part_are_published_with_those_of_the_others(site):
    stations = town.stations(40)
    town.deliver(stations[:20].assign(fid=range(3, 63, 3)), site.root / "in" / "east.gpkg")
    town.deliver(stations[20:], site.root / "in" / "west.gpkg")
    site.configure(stations={"source": "in/*.gpkg", "matches": "all"})
    site.settle()
    assert site.read("stations")["fid"].tolist() == [*range(3, 63, 3), *range(1, 21)]
    version = site.versions()
    site.configure(stations={"max_loss": 0.4})  # so that it is read again, beside a baseline
    site.settle()
    assert site.versions() == version


def test_crs_stands_in_for_a_part_that_declares_none_if_the_others_agree(site):
    stations = town.stations()
    town.deliver(stations[:60], site.root / "in" / "east.shp")
    town.deliver(stations[60:], site.root / "in" / "west.shp").with_suffix(".prj").unlink()
    site.configure(stations={"source": "in/*.shp", "matches": "all", "crs": 32630})
    assert "disagree on the CRS" in site.settle(status=2)
    site.configure(stations={"crs": 27700})
    site.settle()
    assert site.read("stations").geom_equals_exact(stations.to_crs(4326), 1e-7).all()
