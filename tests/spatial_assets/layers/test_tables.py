"""A table is a layer like any other, and refuses whatever is spatial."""

import json

import geopandas
import numpy as np
import pandas
import pyarrow.parquet as pq
import pyogrio
import pytest

from spatial_assets import check_delivery, read_layer
from spatial_assets.demo import town
from spatial_assets.resources.diff import sampled
from spatial_assets.resources.errors import ConfigError
from tests.support import manual
from tests.support.postgres import query
from tests.support.services.arcgis import ArcGis
from tests.support.services.socrata import Socrata
from tests.support.wells import WELLS

READINGS = pandas.DataFrame(WELLS.drop(columns="geometry"))
CODES = pandas.DataFrame({"code": ["farm", "town", "none"], "rate": [1, 2, 3]})


def test_example_of_the_manual_follows_an_edit_of_its_table(site):
    manual.configure(site, manual.example("tables.md", "value_by_ward"))
    parcels = town.stations()[["geometry"]].assign(parcel_id=range(120), ward=["a", "b"] * 60)
    town.deliver(parcels, site.root / "incoming/parcels.gpkg")
    values = pandas.DataFrame({"parcel_id": range(120), "value": 10})
    values.to_csv(site.root / "incoming/assessor.csv", index=False)
    assert "120 rows." in site.cli("run")

    values.loc[0, "value"] = 110
    values.to_csv(site.root / "incoming/assessor.csv", index=False)
    site.settle()
    exported = pandas.read_csv(site.root / "published/value_by_ward.csv")
    assert exported.values.tolist() == [["a", 60, 700], ["b", 60, 600]]
    assert type(site.read("assessments")) is pandas.DataFrame
    assert pq.read_schema(site.root / "published/assessments.parquet").names == [*values]
    assert "0 added, 0 removed, 0 moved, 1 edited" in site.cli("diff", "assessments")
    site.cli("diff", "assessments", "-o", changes := site.root / "changes.csv")
    assert pandas.read_csv(changes)[["old_value", "new_value"]].values.tolist() == [[10, 110]]

    item = site.catalog()["value_by_ward"]
    assert (item.geometry, "proj:code" in item.properties) == (None, False)
    assert [each["name"] for each in item.properties["table:columns"]] == [*exported]
    with pytest.raises(ConfigError, match="is a table"):
        read_layer("assessments", site.config, crs=4326)
    assert "is a table" in site.cli("export", "assessments", "-o", site.root / "a.fgb", status=2)
    assert "is a table" in site.cli("repair", "assessments", "--crs", 3857, status=2)


def spoilt(name):
    rows = READINGS.copy()
    if name == "blank":
        rows.loc[100:, "depth"] = None
    elif name == "multiplied":
        rows["depth"] *= 3.28084
    elif name == "slid":
        rows["depth"] = np.sort(rows["depth"])
    return {"twice": pandas.concat([rows, rows]), "exactly 1,000": rows[:1000]}.get(name, rows)


@pytest.mark.parametrize("most_rows", [20_000, 400], ids=["whole", "sampled"])
@pytest.mark.parametrize("mistake", ["blank", "multiplied", "slid", "twice", "exactly 1,000", None])
def test_content_names_a_mistake_and_passes_edits(tmp_path, monkeypatch, mistake, most_rows):
    monkeypatch.setattr(sampled, "MOST_ROWS", most_rows)
    honest = READINGS[30:].sample(frac=1, random_state=1).assign(flow=lambda rows: rows.flow + 1)
    READINGS.to_csv(before := tmp_path / "before.csv", index=False)
    (spoilt(mistake) if mistake else honest).to_csv(now := tmp_path / "now.csv", index=False)
    report = check_delivery(now, baseline=before, geometry="none")
    assert [each.check for each in report.checks] == ["completeness", "schema", "content"]
    assert report.reason == ("content" if mistake else None)
    assert (mistake or "1,170 rows read") in report.message
    assert "have gone" not in " ".join(report.warnings)


@pytest.mark.parametrize("key", ["name", None])
def test_recall_of_exchanged_values_spares_the_version_before_and_knows_a_repeat(site, key):
    wrong = READINGS[:200].copy()
    wrong.loc[:19, "depth"] = wrong["depth"][:20].to_numpy()[::-1]
    for rows in (READINGS[:200], wrong):
        site.deliver_table("readings", rows, key=key)
        site.settle()
    site.cli("recall", "readings")
    site.settle(status=None)
    assert site.read("readings").equals(READINGS[:200])

    site.deliver_table("readings", pandas.concat([READINGS[200:203], wrong]))
    assert "It repeats" in site.settle(status=1)
    site.deliver_table("readings", READINGS[:203])
    site.settle()


def test_rules_set_rows_aside_and_functions_get_and_give_data_frames(site):
    site.root.mkdir()
    (site.root / "own.py").write_text(
        "def deep(rows):\n    assert 'geometry' not in rows\n    return rows.depth > 399\n"
        "def totals(wells, codes):\n    return wells.merge(codes, left_on='use', right_on='code')"
        ".groupby('use')[['rate']].sum()\n"
        "def figures(rows):\n    return rows.groupby('use')[['depth']].describe().describe()\n"
    )
    rules = {"shallow": {"python": "own:deep"}}
    site.deliver_table("readings", READINGS, key="name", rules=rules, quarantine_up_to="5%")
    site.deliver_table("codes", CODES)
    site.configure(
        totals={"python": "own:totals", "inputs": ["readings", "codes"], "exports": ["gpkg"]},
        figures={"python": "own:figures", "inputs": ["readings"]},
        twice={"union": ["codes", "totals"]},
    )
    site.settle()
    kept = READINGS[READINGS.depth <= 399]
    assert len(site.read("readings")) == len(kept) < len(READINGS)
    site.cli("evidence", "readings", "-o", page := site.root / "page.html")
    assert "Position as sent" not in page.read_text()
    (offending,) = site.root.glob(".spatial-assets/quarantine/readings/*/offending.gpkg")
    assert len(pyogrio.read_dataframe(offending)) == len(READINGS) - len(kept)
    totals = pyogrio.read_dataframe(site.root / "published/totals.gpkg").set_index("use")["rate"]
    assert totals["town"] == 2 * (kept.use == "town").sum()
    assert site.read("figures").set_index("index")["depth_count"]["count"] == 3
    assert [*site.read("twice")] == ["code", "rate", "use", "origin"]


def test_lost_geometry_is_refused_and_exports_keep_the_delivered_numbers(site):
    site.deliver("wells", WELLS[:50].to_crs(31466))
    site.deliver_table("codes", CODES)
    joined = "FROM codes JOIN wells ON code = use"
    settings = {"inputs": ["codes", "wells"], "exports": ["gpkg"], "export_crs": 31466}
    site.configure(rated={"sql": f"SELECT rate, name, geometry {joined}", **settings})
    site.settle()
    exported = geopandas.read_file(site.root / "published/rated.gpkg").set_index("name")
    delivered = WELLS[:50].to_crs(31466).set_index("name")
    assert exported.geom_equals_exact(delivered.loc[exported.index], 0).all()

    site.configure(rated={"sql": f"SELECT rate, name {joined}"})
    assert "which `export_crs` needs" in " ".join(site.settle(status=None).split())
    site.configure(rated={"export_crs": None}, codes={"geometry": None})
    said = " ".join(site.settle(status=2).split())
    assert "no header that names coordinates" in said
    assert '"geometry" is gone' in said


@pytest.mark.parametrize(
    ("settings", "others", "words"),
    [
        ({"near": "Leeds"}, {}, "`near` needs a geometry"),
        ({"exports": ["csv", "shp"]}, {}, "the export to shp needs"),
        ({"rules": {"fits": {"coverage": {}}}}, {}, "the rule fits needs"),
        ({"key": "a", "corrections": [{"key": 1, "set": {"geometry": "POINT (1 2)"}, "why": "x"}]},
         {}, "sets a geometry"),
        ({}, {"sizes": {"measure": "codes"}}, '"codes" is a table'),
        ({}, {"map": {"tiles": ["codes"]}}, '"codes" is a table'),
        ({}, {"a": {"source": "a.gpkg", "rules": {"on": {"within": "codes"}}}}, "is a table"),
    ],
)  # fmt: skip
def test_something_spatial_is_a_configuration_error(site, settings, others, words):
    site.configure(codes={"source": "codes.csv", "geometry": "none", **settings}, **others)
    assert words in " ".join(site.cli("status", status=2).split())


def test_table_takes_only_the_defaults_that_suit_it(site):
    site.settings["defaults"] = {"exports": ["fgb", "csv"], "invalid": "repair", "near": "Leeds"}
    site.settings["export_crs"] = 27700
    site.deliver_table("codes", CODES)
    site.settle()
    assert sorted(site.published()) == ["codes.csv", "codes.parquet"]


def test_plain_postgres_is_a_source_and_an_export_whose_edits_are_kept(site, postgres):
    url = site.settings["postgis"] = postgres.new_database()
    query(url, "CREATE TABLE theirs AS SELECT n, 'use ' || n AS use FROM generate_series(1, 5) n")
    table = {"geometry": "none", "key": "n", "exports": ["postgis"]}
    site.configure(codes={"source": url, "layer": "theirs", **table})
    site.settle()
    query(url, "UPDATE codes SET use = 'mine' WHERE n = 1; INSERT INTO theirs VALUES (6, 'new')")
    site.settle()
    assert query(url, "SELECT * FROM codes ORDER BY n") == query(url, "TABLE theirs")
    assert "rows: 6" in query(url, "SELECT obj_description('codes'::regclass)")[0][0]
    (saved,) = site.root.glob(".spatial-assets/altered/codes/*/*.parquet")
    assert "mine" in pandas.read_parquet(saved)["use"].tolist()


def test_exported_table_follows_a_layer_that_loses_and_regains_its_geometry(site, postgres):
    url = site.settings["postgis"] = postgres.new_database(postgis=True)
    for geometry, srids in (("none", []), (None, [(4326,)]), ("none", []), (None, [(4326,)])):
        site.deliver("wells", WELLS[:20], exports=["postgis"], geometry=geometry)
        site.settle()
        assert query(url, "SELECT srid FROM geometry_columns") == srids
        assert query(url, "SELECT count(*) FROM wells") == [(20,)]


def test_services_give_tables_and_init_finds_one(site):
    with ArcGis(WELLS[:30], is_table=True, cap=7) as arcgis, Socrata(WELLS[:30]) as socrata:
        site.root.mkdir()
        assert "a table of 30 rows" in site.cli("init", arcgis.url)
        site.configure(
            a={"source": arcgis.url.removesuffix("/0"), "geometry": "none"},
            s={"source": socrata.url, "geometry": "none"},
        )
        site.settle()
    for name in "as":
        assert site.read(name)["depth"].tolist() == READINGS["depth"][:30].tolist()


def test_init_lists_the_tables_of_a_folder(site):
    path = town.deliver(town.wards(), site.root / "in" / "city.gpkg")
    pyogrio.write_dataframe(CODES, path, layer="codes")
    READINGS.to_csv(site.root / "in" / "readings.csv", index=False)
    site.cli("init", site.root / "in")
    site.config.write_text("settle: 0s\n" + site.config.read_text())
    previews = json.loads(site.cli("check", "--project", "--json"))
    assert {each["features"] for each in previews} == {3, 9, 1200}


def test_key_of_serial_numbers_that_is_sorted_alone_is_stopped_and_one_that_changes_warns(site):
    rows = READINGS[:50].assign(pin=[f"{number:06}" for number in range(50)])
    site.deliver_table("roll", rows, key="pin")
    site.settle()
    site.deliver_table("roll", rows.assign(pin=rows.pin.to_numpy()[::-1]))
    assert "have slid" in site.settle(status=1)
    site.deliver_table("roll", rows.assign(pin=range(50)))
    assert 'most rows have a new value in "pin"' in " ".join(site.cli("run").split())
