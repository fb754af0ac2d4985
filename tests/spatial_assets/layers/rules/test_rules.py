"""Keys and rules on a layer's rows, and what follows when one is broken."""

from pathlib import Path

import dagster as dg
import geopandas
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely

from spatial_assets import build_definitions, read_layer
from spatial_assets.demo import town
from spatial_assets.gate import stream
from spatial_assets.layers.rules import condition, unique
from spatial_assets.pipeline.incidents.audit import audit
from tests.support.shapes import BOWTIE, SQUARE, frame

STATIONS = town.stations().assign(use="bike", zip=lambda d: (d.station % 7).astype(str))


def with_values(column, values, layer=STATIONS):
    layer = layer.copy()
    layer[column] = layer[column].astype(object if None in values.values() else layer[column].dtype)
    for row, value in values.items():
        layer.loc[row, column] = value
    return layer


def checks_of(site, name, selection=None):
    definitions = build_definitions(site.config)
    result = dg.materialize(
        definitions.assets,
        selection=selection or [name],
        resources=definitions.resources,
        raise_on_error=False,
    )
    return {each.check_name: each for each in result.get_asset_check_evaluations()}


def test_geopackages_own_ids_can_be_the_key_through_an_audit_and_a_rollback(site):
    site.deliver("stations", STATIONS)
    site.settle()
    assert "fid" not in site.read("stations")
    site.configure(stations={"key": "FID", "exports": ["gpkg"], "export_crs": "EPSG:27700"})
    site.settle()
    assert site.read("stations")["fid"].tolist() == [*range(1, 121)]
    site.deliver("stations", with_values("docks", {3: 99}))
    assert "1 edited" in site.cli("run")
    site.cli("recall", "stations")
    site.settle()
    assert audit(site.project, "stations")[1].passed
    assert site.read("stations")["fid"].tolist() == [*range(1, 121)]


def test_key_of_ids_that_were_numbered_afresh_is_warned_of(site):
    site.deliver("stations", STATIONS, key="fid", exports=["gpkg"])
    assert 'The feature ids are in "fid_1", which numbers the rows' in site.cli("run")
    site.deliver("stations", STATIONS[1:])
    said = " ".join(site.cli("run").split())
    assert "cannot identify a row" in said
    assert "1 removed, 0 moved, 0 edited, 119 unchanged" in said


@pytest.mark.parametrize(("suffix", "name"), [(".gpkg", "fid"), (".geojson", "id")])
def test_published_ids_stay_when_they_come_to_number_the_rows(site, suffix, name):
    def deliver(ids):
        options = {"ID_FIELD": "id"} if name == "id" else {}
        path.unlink()
        STATIONS.to_crs(4326).assign(**{name: ids}).to_file(path, **options)
        site.settle()
        return site.versions()["stations"]

    path, numbers = site.deliver("stations", STATIONS, suffix), np.arange(1, 121)
    deliver(numbers * 3)
    version = deliver(numbers)
    assert site.read("stations")[name].tolist() == numbers.tolist()
    for file in (*site.root.glob("published/*.parquet"), *site.root.rglob(f"{version}/data.*")):
        file.unlink()  # so that it is made again from its recipe
    site.configure(stations={"max_loss": 0.4})
    site.settle()
    assert (site.versions()["stations"], name in site.read("stations")) == (version, True)


def test_columns_can_name_a_geopackages_own_ids(site):
    site.deliver("stations", STATIONS, columns={"ref": "fid"}, key="ref")
    site.settle()
    assert site.read("stations")["ref"].tolist() == [*range(1, 121)]


def test_broken_rules_reject_with_each_rows_reasons(site, quarantined, monkeypatch):
    monkeypatch.setattr(stream, "CHUNK_BYTES", 256)
    monkeypatch.setattr(condition, "ROWS_AT_ONCE", 30)
    rules = {"known_use": "USE in ('bike', 'car')", "roomy": "docks > 0"}
    site.deliver("stations", STATIONS, key="Station", rules=rules, where="station <> 1")
    site.settle()
    before = site.published()
    bad = with_values("use", {4: "boat", 110: None}, with_values("station", {70: 5}))
    site.deliver("stations", bad)
    told = site.settle(status=1)
    assert "rejected (key). 2 of 119 features break the rule key" in told
    assert 'Row 5: use is "boat"; row 111: use is null. For 1 row it is null' in told
    assert "roomy" not in told
    assert dict(quarantined("stations")[["row", "reason"]].values) == {
        5: 'key: Station is 5 in 2 rows; known_use: use is "boat"',
        71: "key: Station is 5 in 2 rows",
        111: "known_use: use is null",
    }
    assert site.published() == before
    site.cli("evidence", "stations", "-o", site.root / "page.html")
    page = (site.root / "page.html").read_text()
    assert "Some records are there more than once" in page
    assert (
        "Records that break a rule"
        in b"".join(
            f.read_bytes() for f in site.root.glob(".spatial-assets/quarantine/*/*/*.svg")
        ).decode()
    )


@pytest.mark.parametrize(
    ("settings", "values", "rows"),
    [
        ({"key": "zip"}, {0: "a", 1: None, 2: " ", 3: "A"}, [2, 3]),
        ({"key": ["zip", "docks"]}, {0: "a", 1: "a", 2: "b", 3: "b"}, [3, 4]),
        ({"rules": {"once": {"unique": "zip"}}}, {0: None, 1: None, 2: "", 3: ""}, [3, 4]),
        ({"rules": {"once": {"unique": "geometry"}}}, {}, [1, 4]),
    ],
)
def test_key_needs_a_value_and_unique_compares_no_nulls(site, quarantined, settings, values, rows):
    layer = with_values("zip", values, STATIONS[:4]).assign(docks=[1, 2, 3, 3])
    site.deliver("few", layer.set_geometry(layer.geometry[[0, 1, 2, 0]].to_numpy()), **settings)
    site.settle(status=1)
    assert quarantined("few")["row"].tolist() == rows


def test_values_that_only_share_a_hash_are_not_duplicates(site, quarantined, monkeypatch):
    monkeypatch.setattr(unique.values, "hashes", lambda column, _: np.ones(len(column), np.uint64))
    site.deliver(
        "stations", with_values("station", {9: 2**62, 19: 2**62 + 1, 29: 2**62}), key="station"
    )
    site.settle(status=1)
    assert quarantined("stations")["row"].tolist() == [10, 30]


def test_accept_waives_those_rows_of_that_delivery_under_that_wording(site):
    site.deliver("stations", with_values("use", {4: "boat"}), rules={"known": "use = 'bike'"})
    site.settle(status=1)
    site.cli("accept", "stations")
    site.settle()
    assert audit(site.project, "stations")[1].passed
    site.configure(stations={"rules": {"known": "use like 'bi%'"}})
    site.settle(status=1)
    site.configure(stations={"rules": {"known": "use = 'bike'"}})
    site.settle()
    site.deliver("stations", with_values("use", {4: "barge"}))
    site.settle(status=1)


def test_rows_are_set_aside_even_without_geometry_and_the_version_can_be_made_again(site):
    layer = with_values("geometry", {4: None, 8: None}, with_values("use", {4: "boat", 6: "boat"}))
    layer = layer.set_geometry("geometry", crs=town.GRID)
    site.deliver("stations", layer, rules={"known": "use = 'bike'"}, quarantine_up_to="2%")
    site.settle()
    kept = read_layer("stations", site.config, crs=town.GRID)
    assert kept.to_wkb().equals(
        layer.drop([4, 6])
        .reset_index(drop=True)[kept.columns]
        .to_wkb()
        .astype(kept.to_wkb().dtypes)
    )
    site.deliver("stations", with_values("use", {1: "a", 2: "b", 3: "c"}))
    site.settle(status=1)


def test_warning_publishes_and_shows_in_yellow(site):
    rules = {"roomy": {"sql": "docks > 10", "severity": "warn"}, "sane": "docks < 99"}
    site.deliver("stations", STATIONS, rules=rules, key="station")
    results = checks_of(site, "stations")
    assert (results["roomy"].passed, results["roomy"].severity) == (
        False,
        dg.AssetCheckSeverity.WARN,
    )
    assert [results[name].passed for name in ("sane", "key", "crs_domain")] == [True] * 3
    shown = {name: entry.value for name, entry in results["roomy"].metadata.items()}
    cramped = [*STATIONS.index[STATIONS["docks"] <= 10] + 1]
    assert (shown["rows"], "map" in shown) == (", ".join(map(str, cramped)), True)
    assert [*geopandas.read_file(shown["rows, in full"], layer="warnings")["row"]] == cramped
    assert "stations: Warning: 6 of 120 features break the rule roomy" in site.cli("status")
    site.deliver("stations", with_values("docks", {0: 100}))
    results = checks_of(site, "stations")
    assert (results["sane"].passed, results["sane"].severity) == (
        False,
        dg.AssetCheckSeverity.ERROR,
    )


def test_new_rule_recalls_nothing_and_is_shown_as_not_met_yet(site):
    site.deliver("stations", STATIONS)
    site.configure(sizes={"measure": "stations"})
    site.settle()
    versions = site.versions()
    site.configure(stations={"rules": {"roomy": "docks > 10", "sane": "docks < 99"}})
    assert "has not met the rules roomy, sane yet" in site.cli("status")
    assert "has not met the rules roomy, sane yet" in site.settle(status=1)
    results = checks_of(site, "stations", dg.AssetSelection.checks_for_assets("stations"))
    assert "has not met this rule yet" in results["roomy"].description
    assert (site.states(), site.versions()) == ({"stations": "rejected", "sizes": "ok"}, versions)
    site.configure(stations={"rules": {"sane": "docks < 99"}})
    assert "has not met" not in site.settle()
    assert (site.versions(), site.stepped) == (versions, {"stations"})


@pytest.mark.parametrize(
    ("rule", "sentence"),
    [
        ("dokcs > 1", 'names the column "dokcs"'),
        ("docks >", "cannot be evaluated"),
        ("docks", "cannot be evaluated"),
        ({"unique": "dokcs"}, 'no column "dokcs". It has: station'),
        ({"sql": "ST_Length(geometry) < 5", "crs": 32618}, "not for where some features lie"),
        ({"coverage": True}, "the layer has none"),
        ({"python": "nowhere:f"}, "no file nowhere.py"),
        (
            "ST_Length(geometry) < 5",
            "where ST_Length works in degrees. Give the rule a projected `crs`",
        ),
    ],
)
@pytest.mark.slow_cases
def test_mistake_in_a_rule_is_an_error_that_names_it_and_blames_no_publisher(site, rule, sentence):
    site.deliver("stations", STATIONS.to_crs(4326), rules={"mine": rule})
    told = site.settle(status=2)
    assert "Rule mine could not be applied." in told
    assert sentence in told
    assert (site.published(), site.history("stations")["judgements"]) == ({}, [])


@pytest.mark.parametrize(
    ("rules", "sentence"),
    [
        ({"mine": {"uniqe": "a"}}, "rules.mine: a rule is SQL, or has one of the keys"),
        ({"mine": None}, "rules.mine: a rule is SQL"),
        ({"mine": {"coverage": {"gap": 1}}}, "rules.mine.coverage.gap: unknown key"),
        ({"mine": {"sql": "a", "severity": "warning"}}, "rules.mine.severity"),
        ({"mine": {"within": "ward"}}, 'rules.mine: there is no layer of features "ward"'),
        ({"mine": {"within": "sizes"}}, "which is a cycle"),
        ({"mine": "random() < 2"}, "rules.mine.sql: random would give another result"),
        ({"mine": {"sql": "ST_Area(geometry) > 1", "crs": 4258}}, "would work in degrees"),
        ({"mine": "ST_Area(ST_Transform(geometry, 27700, 4326)) < 9"}, "would work in degrees"),
        ({"mine": "use similar to '%'"}, "gets SIMILAR TO wrong"),
        ({"schema": "a > 1"}, '"schema" is a reserved word'),
    ],
)
def test_rule_that_cannot_be_meant_is_refused_on_loading(site, rules, sentence):
    site.configure(stations={"source": "a.gpkg", "rules": rules}, sizes={"measure": "stations"})
    assert sentence in site.cli("status", status=2)


def test_publishers_fault_is_told_before_the_rule_that_it_breaks(site):
    site.deliver("wards", town.wards(), rules={"large": "ST_Area(geometry) > 1e5 and ward <> ''"})
    site.settle()
    site.deliver("wards", town.wards().set_crs(4326, allow_override=True))
    assert "rejected (out_of_domain)" in site.settle(status=1)
    site.deliver("wards", town.wards().rename(columns={"ward": "name"}))
    assert "rejected (schema)" in site.settle(status=1)


def test_measures_are_in_the_delivered_metres_or_the_rules_own_crs(site, quarantined):
    wards = town.wards()
    least = np.sort(wards.area)[1]
    small, rule = [int(wards.area.argmin()) + 1], f"ST_Area(geometry) >= {least - 1e-3}"
    site.deliver("wards", wards)
    site.deliver(
        "degrees", wards.to_crs(4326), rules={"large": {"sql": f"{rule} - 9", "crs": 27700}}
    )
    site.deliver("mercator", wards.to_crs(3857), rules={"large": rule})
    site.configure(sizes={"measure": "wards", "rules": {"large": rule}})
    assert "not metres on the ground" in site.settle(status=2)
    assert [quarantined(name)["row"].tolist() for name in ("degrees", "sizes")] == [small, small]


def test_invalid_shape_is_left_to_its_own_check(site):
    wards = town.wards()
    wards.loc[0, "geometry"] = shapely.Polygon(
        np.array([(0, 0), (9, 9), (9, 0), (0, 9)]) + wards.total_bounds[:2]
    )
    site.deliver("wards", wards, rules={"large": "ST_Area(ST_Buffer(geometry, -1)) > 1e5"})
    told = site.settle(status=1)
    assert ("geometry_validity" in told, "large" in told) == (True, False)


@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        ("return layer[layer.docks == 29].assign(reason='full')[::-1]", "Row 20: full; row 40"),
        ("return (layer.docks == 29).to_numpy()", "6 of 120 features break the rule mine"),
        ("return layer.geometry.x < 452_300", "break the rule mine"),
        ("return layer[layer.docks == 29].reset_index()", "Keep the index as it is"),
        ("return (layer.docks == 29).astype(int)", "gave values of type int64"),
        ("return True", "gave bool, not some of the rows"),
        ("return layer[layer.to_crs(4326).buffer(1).is_empty]", "measures in degrees"),
        ("return 1 / 0", "failed at mine.py, line 2: ZeroDivisionError"),
    ],
)
@pytest.mark.slow_cases
def test_function_returns_the_offending_rows(site, body, outcome):
    site.deliver("stations", STATIONS, rules={"mine": {"python": "mine:faulty"}})
    (site.root / "mine.py").write_text(f"def faulty(layer):\n    {body}\n")
    assert outcome in site.settle(status=None)
    assert site.published() == {}


def test_edit_of_a_rules_function_judges_again_and_makes_no_version(site):
    site.deliver("stations", STATIONS, rules={"mine": {"python": "mine:faulty"}})
    (site.root / "mine.py").write_text("def faulty(layer):\n    return layer[:0]\n")
    site.settle()
    versions = site.versions()
    (site.root / "mine.py").write_text("def faulty(layer):\n    return layer.docks < 0\n")
    assert site.states() == {"stations": "stale"}
    site.settle()
    assert site.versions() == versions


def test_join_has_a_floor_for_its_match_rate(site):
    site.deliver("stations", STATIONS)
    site.deliver("wards", town.wards()[1:])
    site.configure(placed={"join": {"left": "stations", "right": "wards"}, "min_match_rate": "99%"})
    assert "found a match, and `min_match_rate` is 99%" in site.settle(status=1)
    site.configure(placed={"min_match_rate": 0.5})
    site.settle()


def test_condition_means_what_it_says_of_floats_text_and_dates(site, quarantined):
    layer = STATIONS[:4].assign(
        depth=np.array([0.1, 0.1, 0.1, 0.2], "f4"), built=np.datetime64("2020-05-01", "s")
    )
    table = pa.table(layer.to_arrow()).append_column("ratio", pa.array([1, np.nan, 1, 1.0]))
    rules = {
        "shallow": "depth <= 0.1",
        "positive": "ratio > 0",
        "recent": "extract(year from built) = 2020 and substr(use, 1, 2) = 'bi'",
    }
    site.configure(few={"source": "few.parquet", "rules": rules})
    geo = pq.read_metadata(town.deliver(layer, site.root / "few.parquet")).metadata[b"geo"]
    pq.write_table(table.replace_schema_metadata({"geo": geo}), site.root / "few.parquet")
    site.settle(status=1)
    assert quarantined("few")["reason"].tolist() == [
        "positive: ratio is null",
        "shallow: depth is 0.2",
    ]


def test_warning_on_a_volatile_column_that_has_gone_stops_nothing(site):
    rules = {"has_zip": {"sql": "zip is not null", "severity": "warn"}}
    site.deliver("stations", STATIONS.drop(columns="zip"), rules=rules, volatile_columns="z*")
    assert "Warning: Rule has_zip could not be applied" in site.settle()


def test_where_measures_no_degrees_either(site):
    site.deliver("wards", town.wards().to_crs(4326), where="ST_Area(geometry) > 100")
    assert "ST_Area would work in degrees" in site.settle(status=2)
    site.configure(
        wards={"where": "ST_Area(ST_Transform(geometry, 'EPSG:4326', 'EPSG:25830')) > 100"}
    )
    site.settle()
    assert len(site.read("wards")) == 9


def test_messages_list_columns_in_prose_and_quote_no_binary_data(site):
    layer = with_values("zip", {0: None}, STATIONS[:2]).assign(photo=[b"a", b"b"])
    rules = {"no_photo": "photo is null"}
    site.deliver("few", layer, ".parquet", key=["use", "zip", "docks"], rules=rules)
    told = site.settle(status=1)
    assert "its own use, zip and docks). Row 1: it lacks a value for use, zip or docks." in told
    assert "Row 1: photo is binary data" in told


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("POLYGON ((0 0, 9 0, 9 9, 0 9, 0 0))", "POLYGON ((9 9, 0 9, 0 0, 9 0, 9 9))", True),
        ("POLYGON ((0 0, 9 0, 9 9, 0 0))", "MULTIPOLYGON (((0 0, 9 9, 9 0, 4 0, 0 0)))", True),
        ("MULTIPOINT (0 0, 9 9)", "MULTIPOINT (9 9, 0 0)", True),
        ("POLYGON ((0 0, 9 0, 9 9, 0 0))", "POLYGON ((0 0, 9 9, 0 9, 0 0))", False),
        ("LINESTRING (0 0, 9 9)", "LINESTRING (9 9, 0 0)", False),
        ("POINT Z (0 0 1)", "POINT Z (0 0 4)", False),
    ],
)
def test_unique_geometry_means_what_diff_means_by_the_same_shape(site, one, other, is_same):
    shapes = geopandas.GeoSeries.from_wkt([one, other], crs=27700).translate(town.WEST, town.SOUTH)
    site.deliver(
        "plots", shapes.to_frame("geometry"), ".parquet", rules={"once": {"unique": "geometry"}}
    )
    assert ("rejected (once)" in site.settle(status=None)) == is_same


def test_every_mended_row_is_named_beside_its_check(site):
    site.deliver("plots", frame([SQUARE, BOWTIE] * 30), invalid="repair")
    shown = checks_of(site, "plots")["geometry_validity"].metadata
    assert shown["rows"].value == ", ".join(map(str, range(2, 61, 2)))
    assert Path(shown["rows, in full"].value).read_text().count("True,Self-intersection") == 30


def test_long_texts_are_the_same_only_if_they_end_the_same(site):
    texts = ["é" * 300 + end for end in ("a", "b", "a")] + ["short", None]
    site.deliver("stations", town.stations(5).assign(terms=texts), rules={"r": {"unique": "terms"}})
    said = " ".join(site.settle(status=1).split())
    assert "2 of 5" in said
    assert f'terms is "{"é" * 40}…" in 2 rows' in said
