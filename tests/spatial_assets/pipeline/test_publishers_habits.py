"""Regenerated ids, renamed columns, Esri's fields and dates, computed columns, and credit."""

import json
import re
import tarfile
import uuid
from collections import Counter
from datetime import UTC, date, datetime
from itertools import pairwise

import geopandas
import pandas
import pyogrio
import pytest
import yaml
from pmtiles.reader import MemorySource, Reader

from spatial_assets import check_delivery
from spatial_assets.demo import town
from tests.support import manual
from tests.support.postgres import query
from tests.support.skips import real_data
from tests.support.wells import WELLS, moved

ROWS = WELLS[:60]


def exported(frame, seed):
    ids = [f"{{{str(uuid.uuid5(uuid.NAMESPACE_OID, f'{seed} {n}')).upper()}}}" for n in frame.index]
    return frame.assign(GlobalID=ids)


def checked(tmp_path, before, now):
    files = [town.deliver(each, tmp_path / f"{n}.gpkg") for n, each in enumerate((before, now))]
    return check_delivery(files[1], baseline=files[0])


def counts(added=0, removed=0, moved=0, edited=0, unchanged=0):
    return {
        "added": added,
        "removed": removed,
        "moved": moved,
        "edited": edited,
        "unchanged": unchanged,
    }


def test_regenerated_key_warns_and_volatile_columns_are_not_counted(site):
    site.configure(sizes={"measure": "wells"})
    edited = ROWS.assign(flow=0.5, depth=ROWS.depth.where(ROWS.index > 1, 7))
    for seed, rows in enumerate((ROWS, edited[:-1])):
        site.deliver("wells", exported(rows, seed), key="GlobalID", volatile_columns=["fl*"])
        said = site.cli("run") if seed else site.settle()
    assert "cannot identify a row" in " ".join(said.split())
    found = json.loads(site.cli("diff", "wells", "--json"))
    assert counts(removed=1, edited=2, unchanged=57).items() <= found.items()
    assert (found["key"], found["columns_ignored"]) == ([], ["GlobalID", "flow"])
    assert "GlobalID" in json.loads(site.cli("diff", "sizes", "--json"))["columns_ignored"]


def test_ids_that_last_are_compared_even_if_most_rows_are_new(tmp_path):
    report = checked(tmp_path, exported(ROWS, 0), exported(WELLS[50:110], 0))
    assert (report.changes, report.notes) == (counts(50, 50, unchanged=10), [])


@pytest.mark.parametrize(("name", "edited"), [("id", 0), ("rank", 59)])
def test_serial_numbers_are_regenerated_only_if_they_are_called_ids(tmp_path, name, edited):
    before, now = (rows.assign(**{name: range(len(rows))}) for rows in (ROWS, ROWS[1:]))
    assert checked(tmp_path, before, now).changes["edited"] == edited


def test_row_that_moved_is_known_despite_its_tracking_fields_which_may_also_go(tmp_path):
    tracked = ROWS.assign(last_edited_date="May", created_user="ann", Shape_Length=1.0)
    now = pandas.concat([moved(tracked[:1], lambda xy: xy + 1e-4), tracked[1:]])
    now.loc[0, "last_edited_date"] = "June"
    assert checked(tmp_path, tracked, now).changes == counts(moved=1, unchanged=59)
    report = checked(tmp_path, tracked, ROWS)
    assert report.passed
    assert 'Column "created_user" is gone.' in report.warnings
    assert not checked(tmp_path, ROWS.assign(Creator="Rodin"), ROWS).passed


def test_counts_on_cambridges_releases_agree_with_a_plain_comparison(tmp_path):
    with tarfile.open(real_data("releases/files.tar.xz")[0]) as archive:
        wanted = [each for each in archive if re.search("cam_(markers|polling)/.", each.name)]
        archive.extractall(tmp_path, wanted, filter="data")
    for folder in sorted(tmp_path.iterdir()):
        for files in pairwise(sorted(folder.iterdir())[6:12]):
            frames = [geopandas.read_file(file).to_wkt(rounding_precision=7) for file in files]
            shared = sorted({*frames[0]} & {*frames[1]} - {"GlobalID"})
            before, now = (
                Counter(map(str, each[shared].fillna("").values.tolist())) for each in frames
            )
            report = check_delivery(files[1], baseline=files[0])
            assert report.changes["unchanged"] == (before & now).total(), files[1]
            assert " in Cambridge, " in f" {report.whereabouts}"


@pytest.mark.parametrize(
    ("columns", "key"),
    [({"GEOID20": range(250170, 250230)}, "GEOID20"), ({}, None)],
)
def test_init_proposes_only_an_identifier_as_the_key(site, columns, key):
    rows = ROWS.assign(Longitude=ROWS.geometry.x.astype(str), **columns)
    town.deliver(exported(rows, 0), site.root / "wells.gpkg")
    site.cli("init", site.root)
    assert re.findall(r"# key: (\w+)", site.config.read_text()) == ([key] if key else [])


def follow_advice(site, name):
    said = " ".join(site.settle(status=1).split())
    for setting in re.search(r"give the layer `(.*?)` and `(.*?)`", said).groups():
        site.configure(**{name: yaml.safe_load(setting)})
    site.settle()
    return said


def test_advice_on_a_rename_keeps_the_other_columns_under_snake_case(site):
    site.deliver("wells", ROWS, column_names="snake_case")
    site.settle()
    site.deliver("wells", ROWS.rename(columns={"depth": "DepthM"}))
    follow_advice(site, "wells")
    assert {*site.read("wells")} == {*ROWS}


def test_list_of_columns_takes_a_pasted_entry_and_no_window_function(site):
    site.deliver("wells", ROWS, columns=["name", {"deep": "depth"}])
    site.settle()
    assert [*site.read("wells")] == ["name", "deep", "geometry"]
    site.configure(wells={"columns": {"n": {"sql": "row_number() over ()"}}})
    assert "OVER looks at other rows" in site.cli("run", status=2)


def test_renamed_columns_are_named_and_the_printed_entry_keeps_the_published_names(site):
    site.deliver("wells", ROWS.assign(kind=1))
    site.settle()
    names = {"depth": "DEPTH_M", "use": "USE", "name": "Name: full"}
    site.deliver(
        "wells", ROWS.rename(columns=names)[::-1].assign(kind=1, other=1, noise=ROWS.flow * 2)
    )
    site.settle(status=1)
    diff = json.loads(site.cli("diff", "wells", "--pending", "--json"))
    assert diff["columns_renamed"] == {"depth": "DEPTH_M", "name": "Name: full"}

    said = follow_advice(site, "wells")
    assert 'column "depth" is now called "DEPTH_M"' in said
    assert 'New: "other", "noise".' in said
    assert {*site.read("wells")} == {*ROWS, "kind", "other", "noise"}
    example = yaml.safe_load(manual.example("publishers.md", "DEPTH_M"))["wells"]
    assert example["columns"].items() <= site.layers["wells"]["columns"].items()


@pytest.mark.parametrize(
    ("extra_ms", "first"),
    [(0, date(1874, 1, 1)), (1500, datetime(1874, 1, 1, 0, 0, 1, 500_000, UTC))],
)
def test_dates_as_milliseconds_are_converted_by_the_printed_entry(site, extra_ms, first):
    days = pandas.Series(pandas.date_range("1874-01-01", periods=60, freq="YS"))
    as_dates = ROWS.assign(built=days.dt.date)
    site.deliver("wells", as_dates, ".parquet")
    site.settle()
    site.deliver("wells", ROWS.assign(built=days.dt.as_unit("ms").astype("int64") + extra_ms))
    said = follow_advice(site, "wells")
    assert "held dates such as 1874-01-01, and now holds milliseconds since 1970" in said
    assert site.read("wells")["built"][0] == first
    site.deliver("wells", as_dates[:59])
    site.settle()
    assert pandas.Timestamp(site.read("wells")["built"][1]).date() == date(1875, 1, 1)


def test_recipe_computes_a_column_of_a_file_with_no_header(site):
    manual.configure(site, manual.example("recipes.md", "headings"))
    (file := site.root / "incoming/addresses.csv").parent.mkdir()
    file.write_text("1;4;Mill Street;9.1;50.1\n2;;The Green;9.2;50.2\n")
    site.settle()
    assert site.read("addresses")["address"].tolist() == ["4 Mill Street", "The Green"]
    file.write_text("1;Mill Street;9.1;50.1\n")
    assert "has 4 columns, but `headings` names 5" in " ".join(site.settle(status=2).split())


def test_computed_columns_see_only_kept_rows_and_can_be_keys_and_be_corrected(site):
    columns = {
        "code": {"sql": "upper(use) || '-' || name"},
        "depth": {"sql": "cast(written as double) * 2", "type": "integer"},
    }
    rows = ROWS[:3].assign(written=["1.5", "2", "unknown"])
    code = f"{rows.use[1].upper()}-{rows.name[1]}"
    corrections = [{"key": code, "set": {"depth": 9}, "why": "measured"}]
    settings = {"other_columns": "keep", "where": "written <> 'unknown'", "key": "code"}
    site.deliver("wells", rows, columns=columns, corrections=corrections, **settings)
    site.settle()
    published = site.read("wells")
    assert [*published] == ["code", "depth", "name", "flow", "use", "written", "geometry"]
    assert published["depth"].tolist() == [3, 9]

    for text, words in (("ST_Length(geometry)", "in degrees"), ("nam", 'names the column "nam"')):
        site.configure(wells={"columns": columns | {"more": {"sql": text}}})
        assert words in " ".join(site.settle(status=None).split())


def test_credit_reaches_all_below_and_follows_an_edit(site, postgres):
    url = site.settings["postgis"] = postgres.new_database(postgis=True)
    site.configure(**yaml.safe_load(manual.example("publishers.md", "OGL-UK-3.0")))
    site.deliver("wells", ROWS)
    site.deliver("more", WELLS[60:90], license="CC-BY-4.0")
    site.configure(joint={"union": ["wells", "more"], "exports": ["gpkg", "postgis"]})
    for who in ("The county surveyor", "<b>A & B</b>"):
        site.configure(wells={"attribution": who})
        site.settle()
        credit = {"license": "OGL-UK-3.0 AND CC-BY-4.0", "attribution": who}
        assert pyogrio.read_info(site.root / "published/joint.gpkg")["layer_metadata"] == credit
        assert who in query(url, "SELECT obj_description('joint'::regclass)")[0][0]
        properties = site.catalog()["joint"].properties
        assert (properties["license"], properties["providers"][0]["name"]) == (*credit.values(),)
    tiles = Reader(MemorySource(site.published()["map.pmtiles"])).metadata()
    assert tiles["attribution"] == "&lt;b&gt;A &amp; B&lt;/b&gt;"
