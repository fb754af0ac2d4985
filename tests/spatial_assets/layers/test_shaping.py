"""`columns` and `where`."""

from datetime import UTC, date, datetime

import geopandas as gpd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
import yaml

from spatial_assets.demo import town
from spatial_assets.resources.formats.core.conversion import converted
from spatial_assets.resources.formats.core.features import DecimalStyle

TABLE = """\
PIN,LANDUSE,ZIP,Area,Built,lon,lat
1,res,00420,1.50,31/01/1990,9.10,48.70
2,road,10115,2.00,01/02/1991,9.11,48.71
3,com,N/A,3.25,02/03/1992,9.12,48.72
4,,20095,4.00,03/04/1993,9.13,48.73
5,res,80331,5.75,04/05/1994,9.14,48.74
"""


def parcels(site, text=TABLE, **settings):
    site.configure(parcels={"source": "parcels.csv", **settings})
    (site.root / "parcels.csv").write_text(text)


def published(site):
    return pq.read_table(site.root / "published" / "parcels.parquet").drop(["geometry", "bbox"])


def offending(site):
    return gpd.read_file(next(site.root.glob(".spatial-assets/quarantine/*/*/offending.gpkg")))


def test_columns_are_selected_renamed_and_typed_from_the_delivered_text(site):
    columns = {
        "zip": {"from": "ZIP", "type": "text"},
        "parcel_id": "pin",
        "Area": {"type": "text"},
        "built": {"from": "Built", "type": "date", "format": "%d/%m/%Y"},
        "LANDUSE": None,
    }
    parcels(site, columns=columns)
    site.settle()
    assert published(site).column_names == [*columns]
    assert published(site).to_pylist()[0] == {
        "zip": "00420",
        "parcel_id": 1,
        "Area": "1.50",
        "built": date(1990, 1, 31),
        "LANDUSE": "res",
    }
    assert published(site)["zip"][2].as_py() == "N/A"


def test_other_columns_can_be_kept_and_snake_cased(site):
    parcels(site, TABLE.replace("LANDUSE", "LandUse"), column_names="snake_case")
    site.settle()
    assert published(site).column_names == ["pin", "land_use", "zip", "area", "built", "lon", "lat"]
    site.configure(parcels={"columns": {"area": "PIN"}, "other_columns": "keep"})
    site.settle()  # the user's own edit is no change of schema to accept
    assert published(site).column_names[:4] == ["area", "land_use", "zip", "area_1"]


def test_order_of_columns_shapes_the_version(site):
    versions = []
    for columns in ({"a": "PIN", "b": "ZIP"}, {"b": "ZIP", "a": "PIN"}):
        parcels(site, columns=columns)
        site.settle()
        versions.append(site.versions()["parcels"])
        assert published(site).column_names == [*columns]
    assert versions[0] != versions[1]


def test_missing_column_is_a_rejection_that_names_it(site):
    parcels(site, columns={"use": "LANDUSE"})
    site.settle()
    parcels(site, TABLE.replace("LANDUSE", "LAND_USE"))
    assert '"LANDUSE", which the delivery lacks. Is "LAND_USE" meant?' in site.settle(status=1)
    assert "cannot be accepted" in site.cli("accept", "parcels", status=2)
    site.configure(parcels={"columns": {"use": "LAND_USE"}})
    site.settle()


def test_value_that_will_not_convert_is_a_bad_row_by_its_delivered_number(site):
    columns = {"area": {"from": "Area", "type": "number"}}
    parcels(site, TABLE.replace("5.75", "big"), columns=columns, where="PIN <> 2")
    assert 'row 5: "big" in column "Area" is not a number' in site.settle(status=1)
    assert offending(site).drop(columns="geometry").to_dict("records") == [
        {"row": 5, "reason": '"big" in column "Area" is not a number', "Area": "big"}
    ]
    site.configure(parcels={"quarantine_up_to": "25%"})
    site.settle()
    assert published(site)["area"].to_pylist() == [1.5, 3.25, 4]
    next(site.root.glob(".spatial-assets/versions/*/*/data.parquet")).unlink()
    (site.root / "published" / "parcels.parquet").unlink()
    site.settle()  # made again from its recipe
    assert published(site)["area"].to_pylist() == [1.5, 3.25, 4]


@pytest.mark.parametrize(
    ("values", "type_", "format_", "expected"),
    [
        (["007", "+5", "3.0", "1 234", " N/A "], "integer", None, [7, 5, 3, 1234, None]),
        (["3.5", "1,234", "x", "9" * 20], "integer", None, "bad"),
        (["1,234.5", "1,234,567", ".5", "1e3"], "number", None, [1234.5, 1234567, 0.5, 1000]),
        (["1,234", "3,5", "inf", "1e999", str(2**53 + 1) + "0"], "number", None, "bad"),
        (["1.234", "3,5"], "number", "1.234,5", [1234, 3.5]),
        (["1,234"], "integer", "1,234.5", [1234]),
        ([2.0, float("nan")], "integer", None, [2, None]),
        (pa.array([0.1, 3], pa.float32()), "number", None, [0.1, 3]),
        ([1e16], "text", None, ["10000000000000000"]),
        ([2.5], "integer", None, "bad"),
        ([1000010010.0, 0.1], "text", None, ["1000010010", "0.1"]),
        ([[1, 2]], "text", None, ["[1, 2]"]),
        (["Y", "no", "TRUE", "0"], "boolean", None, [True, False, True, False]),
        ([2], "boolean", None, "bad"),
        (["2024-02-29", "2024-02-29T00:00:00Z"], "date", None, [date(2024, 2, 29)] * 2),
        (["2023-02-29", "01/02/2024", "2024-01-01 10:00"], "date", None, "bad"),
        ([20240131], "date", "%Y%m%d", [date(2024, 1, 31)]),
        (["30.02.2024"], "date", "%d.%m.%Y", "bad"),
        ([datetime(2024, 1, 1, tzinfo=UTC)], "date", None, [date(2024, 1, 1)]),
        (["2024-01-01T10:00+02:00"], "timestamptz", None, [datetime(2024, 1, 1, 8, tzinfo=UTC)]),
        (["2024-01-01T10:00+02:00"], "timestamp", None, "bad"),
        (["2024-01-01T10:00"], "timestamptz", None, "bad"),
    ],
)
def test_value_converts_exactly_or_not_at_all(values, type_, format_, expected):
    result, refused = converted(pa.array(values), type_, format_, DecimalStyle.POINT)
    assert result.to_pylist() == ([None] * len(values) if expected == "bad" else expected)
    assert refused.null_count == (0 if expected == "bad" else len(values))


def test_number_in_a_file_of_decimal_commas_is_read_so(site):
    text = "Area;lon;lat\n3,5;9,1;48,7\n1.234;9,2;48,8\n"
    parcels(site, text, columns={"Area": {"type": "number"}})
    assert 'row 2: "1.234"' in site.settle(status=1)


@pytest.mark.parametrize(
    ("where", "pins"),
    [
        ("LANDUSE <> 'road'", [1, 3, 5]),
        ("landuse is distinct from 'road' -- with blanks", [1, 3, 4, 5]),
        ("\"Area\" between 2 and 4 and ZIP like '%0%'", [2, 4]),
        ("Built > '1992-01-01'", [3, 4, 5]),
        (
            "ST_DWithin(ST_Transform(geometry, 4326, 25832),"
            " ST_Transform(ST_Point(9.1, 48.7), 4326, 25832), 2000)",
            [1, 2],
        ),
    ],
)
@pytest.mark.slow_cases
def test_where_keeps_the_rows_for_which_it_is_true_and_counts_the_rest(site, where, pins):
    parcels(site, where=where, columns=["PIN"])
    assert f"{5 - len(pins)} filtered out" in site.cli("run")
    assert published(site)["PIN"].to_pylist() == pins


def test_where_sees_a_column_in_its_declared_type(site):
    columns = {"PIN": None, "Built": {"type": "date", "format": "%d/%m/%Y"}}
    parcels(site, columns=columns, where="built < '1992-01-01'")
    site.settle()
    assert published(site)["PIN"].to_pylist() == [1, 2]


def test_text_that_is_no_date_is_not_ordered_against_one(site):
    parcels(site, TABLE.replace("31/01", "05/01"), where="Built < '1992-01-01'")
    assert 'that column is text, such as "05/01/1990"' in site.settle(status=2)


def test_unclear_number_is_not_ordered_against_one(site):
    parcels(site, "p;lon;lat\n1.250;9,1;48,7\n900;9,2;48,8\n", where="p < 999.5")
    assert 'that column is text, such as "1.250"' in site.settle(status=2)


def test_value_that_leaves_the_filter_undecided_is_a_bad_row(site):
    text = TABLE.replace("5.75", "tbc").replace("2.00", "?")
    parcels(site, text, columns={"Area": {"type": "number"}}, where="Area > 3 and PIN <> 2")
    assert (
        'In 1 of 3 rows, a value does not have the type that `columns` declares (row 5: "tbc"'
        in site.settle(status=1)
    )


def test_where_matches_text_in_either_unicode_form(site):
    parcels(site, TABLE.replace("road", "Mu\u0308ller"), where="LANDUSE = 'M\u00fcller'")
    site.settle()
    assert published(site)["PIN"].to_pylist() == [2]


def test_workbooks_numbers_are_not_read_by_the_format_of_its_text_cells():
    cells = pa.array(["1.5", "1.234,5", "1.234", "7"])
    result, _ = converted(cells, "number", "1.234,5", DecimalStyle.CELLS)
    assert result.to_pylist() == [1.5, 1234.5, None, 7]


def test_renaming_a_column_does_not_let_a_rejected_delivery_through(site):
    stations = town.stations()
    site.deliver("stations", stations, columns={"name": "station"})
    site.settle()
    site.deliver("stations", stations.assign(station=None))
    site.settle(status=1)
    site.configure(stations={"columns": {"title": "station"}})
    assert 'column "title" is empty' in site.settle(status=1)


def test_filtered_rows_are_not_judged_and_the_rest_keep_their_numbers(site):
    wards = town.wards().assign(kind="ward")
    bowtie = shapely.Polygon(shapely.get_coordinates(wards.geometry[0].envelope)[[0, 2, 1, 3]])
    wards.loc[[0, 3], "geometry"] = bowtie
    wards.loc[1, "geometry"] = shapely.box(1e9, 1e9, 2e9, 2e9)
    wards.loc[[0, 1], "kind"] = "draft"
    site.deliver("wards", wards, where="kind = 'ward'")
    assert "is invalid (row 4: Self-intersection" in site.settle(status=1)
    assert offending(site)[["row", "ward"]].values.tolist() == [[4, wards.ward[3]]]
    assert offending(site).reason[0].startswith("Self-intersection")


def test_position_that_cannot_be_read_counts_only_in_a_row_that_is_kept(site):
    parcels(site, TABLE.replace("9.11", "east"), where="PIN <> 2")
    site.settle()
    parcels(site, TABLE.replace("9.13", "east"), quarantine_up_to="30%")
    site.settle()
    assert published(site)["PIN"].to_pylist() == [1, 3, 5]


def test_narrowing_the_filter_is_no_loss_but_a_short_delivery_still_is(site):
    stations = town.stations(400).assign(n=range(400))
    site.deliver("stations", stations)
    site.settle()
    site.deliver("stations", stations[:399], where="n < 30")
    site.settle()
    site.deliver("stations", stations[:100], where="n < 40")
    assert "new data has 100 features, where the last good version has 399" in site.settle(status=1)


def test_columns_that_are_not_published_still_bear_witness(site):
    stations = town.stations().to_crs(4326)
    stations = stations.assign(lon=stations.geometry.x, lat=stations.geometry.y, n=1)
    site.deliver("stations", town.mislabelled(stations, really=4277), columns=["n"])
    assert "EPSG:4277" in site.settle(status=1)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("USE = 'res'", '`where` names the column "USE", which the delivery lacks. It has: PIN,'),
        ("PIN >", "`where` cannot be evaluated: Expected: an expression"),
        ("PIN > avg(PIN)", "`where` cannot be evaluated"),
        ("row_number() over () < 3", "OVER looks at other rows"),
        ("PIN", "`where` cannot be evaluated"),
        ("LANDUSE > 3", "Cannot cast string 'res'"),
        ("PIN in (select 1)", "layers.parcels.where: give one condition"),
        ("1=1) limit (2", "layers.parcels.where: give one condition"),
        ("Built < now()", "now would give another result each time"),
    ],
)
@pytest.mark.slow_cases
def test_mistake_in_where_is_named_and_publishes_nothing(site, where, message):
    parcels(site, where=where)
    assert message in site.cli("run", status=2)
    assert site.published() == {}


def test_filter_that_keeps_nothing_is_a_rejection(site):
    parcels(site, where="PIN > 9")
    assert "`where` leaves out all of its 5 rows" in site.settle(status=1)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("{zip: {form: ZIP}}", 'columns.zip.form: unknown key; did you mean "f'),
        ("{zip: {type: postcode}}", "columns.zip.type: Input should be 'text'"),
        ("{zip: ZIP, Zip: ZIP}", "differs from another only in case"),
        ("[PIN, geometry]", "the geometry is always published"),
        ("{d: {type: date, format: DD.MM.YYYY}}", 'like "%d/%m/%Y"'),
    ],
)
def test_mistake_in_columns_names_its_key(site, columns, message):
    parcels(site, columns=yaml.safe_load(columns))
    assert message in site.cli("run", status=2)
