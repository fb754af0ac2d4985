"""`check` in CI: many files, and a whole project."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from spatial_assets.cli import command
from spatial_assets.demo import town
from tests.support.manual import assert_shows, example, run_command, transcript

STATIONS = town.stations().to_crs(4326)
WRONG = town.mislabelled(STATIONS, really=3857)


def checked(*words, status):
    words = ["check", *map(str, words), "--json"]
    result = CliRunner().invoke(command(), words, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout)


def everything_in(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in (folder, *folder.rglob("*"))
    }


def predicted(site, *layers, status):
    """Each layer's result, once it is shown that nothing in the project was touched."""
    before = everything_in(site.root)
    results = checked("--project", "-c", site.config, *layers, status=status)
    assert everything_in(site.root) == before
    return {result["layer"]: result for result in results}


def test_every_file_is_judged_and_the_worst_gives_the_exit_status(tmp_path):
    good, bad = town.deliver(STATIONS, tmp_path / "a.gpkg"), town.deliver(WRONG, tmp_path / "b.fgb")
    results = checked(tmp_path / "gone.shp", bad, good, status=2)
    assert [(Path(each["file"]).name, each["passed"], each["verdict"]) for each in results] == [
        ("gone.shp", False, "unreadable"),
        ("b.fgb", False, "out_of_domain"),
        ("a.gpkg", True, "ok"),
    ]
    assert len(checked(bad, good, status=1)) == 2


def test_one_unreadable_file_gives_one_json_object(tmp_path):
    (file := tmp_path / "a.gpkg").write_text("not a database")
    result = checked(file, status=2)
    assert result.pop("message")
    assert result == {"file": str(file), "passed": False, "verdict": "unreadable"}


def test_folder_gives_each_dataset_and_layer_and_names_what_it_passed_over(site, tmp_path):
    town.deliver(WRONG, tmp_path / "deeper" / "b.shp")
    for layer in ("one", "two"):
        STATIONS.to_file(tmp_path / "a.gpkg", layer=layer)
    (tmp_path / "notes.csv").write_text("author,remark\nAnn,none\n")
    results = checked(tmp_path, status=1)
    assert [(Path(each["file"]).name, each.get("layer")) for each in results] == [
        ("a.gpkg", "one"),
        ("a.gpkg", "two"),
        ("b.shp", None),
    ]
    told = site.cli("check", tmp_path, status=1)
    assert f"Passed over {tmp_path / 'notes.csv'}" in told
    assert told.endswith("2 of 3 passed.\n")


def test_folder_that_is_one_dataset_is_judged_as_one(tmp_path):
    town.deliver(STATIONS, tmp_path / "shapes" / "a.shp")
    (tmp_path / "shapes" / "notes.csv").write_text("author,remark\nAnn,none\n")
    STATIONS[["geometry"]].to_file(tmp_path / "a.gdb", driver="OpenFileGDB")
    for folder in (tmp_path / "shapes", tmp_path / "a.gdb"):
        assert checked(folder, status=0)["file"] == str(folder)


def test_several_files_get_a_page_each_in_a_folder(site, tmp_path):
    files = [town.deliver(STATIONS, tmp_path / name / "a.gpkg") for name in "xy"]
    assert "Name a folder" in site.cli("check", *files, "--report", tmp_path / "a.html", status=2)
    site.cli("check", *files, "--report", tmp_path / "pages")
    assert len([*(tmp_path / "pages").glob("*.html")]) == 2


def test_fresh_clone_is_judged_by_its_settings_and_left_untouched(site):
    override = {"declared": 4326, "actual": 3857}
    site.deliver("overridden", WRONG, override=override)
    site.deliver("far", STATIONS, near="Denver, US")
    site.configure(gone={"source": "gone.gpkg"}, sizes={"measure": "overridden"})
    results = predicted(site, status=2)
    assert {name: each["passed"] for name, each in results.items()} == {
        "overridden": True,
        "far": False,
        "gone": False,
        "sizes": True,
    }
    assert results["gone"]["verdict"] == "unreadable"
    assert [*predicted(site, "sizes", status=0)] == ["overridden", "sizes"]


def test_function_is_judged_though_a_layer_that_it_waits_for_is_not_built(site):
    site.deliver("wards", town.wards())
    late = {"source": {"python": "feed:stations"}, "deps": ["sizes"]}
    site.configure(sizes={"measure": "wards"}, late=late)
    (site.root / "feed.py").write_text("from spatial_assets.demo.town import stations")
    assert predicted(site, status=0)["late"]["features"] == len(STATIONS)


def test_first_delivery_is_judged_beside_the_other_sources_as_run_does(site):
    site.deliver("shifted", town.mislabelled(town.wards().to_crs(4326), really=4277))
    site.deliver("wards", town.wards())
    results = predicted(site, status=1)
    assert predicted(site, "shifted", status=1)["shifted"]["beside"] == "wards"
    site.settle(status=1)
    assert {name: each["passed"] for name, each in results.items()} == {
        name: state == "ok" for name, state in site.states().items()
    }


@pytest.mark.slow_cases
def test_baseline_repairs_and_accepts_count_and_the_ledger_gains_nothing(any_ledger_site):
    site = any_ledger_site
    site.deliver("stations", STATIONS)
    predicted(site, status=0)
    site.settle()
    site.deliver("stations", town.mislabelled(STATIONS, really=4277))
    history = site.history("stations")
    result = predicted(site, status=1)["stations"]
    assert site.history("stations") == history
    site.settle(status=1)
    assert site.status()["incidents"][0]["summary"] == result["message"]
    site.cli("repair", "stations", "--crs", "EPSG:4277")
    predicted(site, status=0)
    site.deliver("stations", STATIONS[:10])
    predicted(site, status=1)
    site.settle(status=1)
    site.cli("accept", "stations")
    predicted(site, status=0)


def test_recalled_delivery_fails_until_there_is_a_good_version_to_serve(site):
    site.deliver("stations", STATIONS)
    site.settle()
    site.deliver("stations", STATIONS[:110])
    site.settle()
    first = site.history("stations")["versions"][-1]["version"]
    site.cli("recall", "stations", "--why", "ten are missing")
    assert "is served in its place" in predicted(site, status=0)["stations"]["message"]
    site.cli("recall", "stations", "--since", first, "--why", "so are others")
    assert "was recalled" in predicted(site, status=1)["stations"]["message"]


@pytest.mark.parametrize(
    ("words", "message"),
    [(["--crs", "4326"], "--crs is for files"), (["nothing"], 'no layer "nothing"')],
)
def test_project_check_refuses_what_it_would_ignore(site, words, message):
    site.deliver("stations", STATIONS)
    assert message in site.cli("check", "--project", *words, status=2)


def test_project_check_refuses_what_dagster_would_not_load(site):
    site.deliver("stations", STATIONS, owners=["gis"])
    assert "layers.stations: Invalid owner" in site.cli("check", "--project", status=2)


def test_preview_of_the_manual_counts_what_an_edit_changes_and_finds_a_missing_column(site):
    site.deliver("stations", STATIONS)
    query = "SELECT station, ST_Buffer(geometry, {}) AS geometry FROM stations"
    catchments = {"sql": "catchments.sql", "inputs": ["stations"], "crs": 27700, "key": "station"}
    site.configure(catchments=catchments)
    (site.root / "catchments.sql").write_text(query.format(400))
    site.settle()

    (site.root / "catchments.sql").write_text(query.format(40))
    assert "There is an edit in catchments.sql." in site.cli("status")
    [(typed, shown)] = transcript(example("editing.md", "check --project"))
    before = site.published(), site.ledger_rows()
    assert_shows(shown, run_command(site.root, typed.split()))
    assert (site.published(), site.ledger_rows()) == before
    assert "data:image/" in (site.root / "preview.html").read_text()

    (site.root / "catchments.sql").write_text("SELECT bikes, geometry FROM stations")
    assert "bikes" in predicted(site, status=2)["catchments"]["message"]


def test_preview_follows_a_delivery_down_the_graph_and_agrees_with_the_run(site):
    site.deliver("stations", STATIONS, key="station")
    site.deliver("wards", town.wards())
    site.configure(joined={"join": {"left": "stations", "right": "wards"}})
    site.settle()
    site.deliver("stations", town.stations(125).to_crs(4326)[2:])
    previews = predicted(site, status=0)
    assert previews["wards"]["effect"] == "unchanged"

    site.settle()
    for name in ("stations", "joined"):
        counts = json.loads(site.cli("diff", name, "--json"))
        assert (counts["added"], counts["removed"]) == (5, 2)
        assert previews[name]["changes"].items() <= counts.items()


def test_preview_of_a_rename_judges_by_the_old_baseline_and_moves_nothing(site):
    site.deliver("stations", STATIONS)
    site.settle()
    site.deliver("stations", town.mislabelled(STATIONS, really=4277))
    site.rename("stations", "docks")
    assert predicted(site, status=1)["docks"]["effect"] == "rejected"
