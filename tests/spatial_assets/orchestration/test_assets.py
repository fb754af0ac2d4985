"""The gate holds for every selection of assets and checks."""

import re

import dagster as dg
import geopandas as gpd
import pytest
import shapely
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.execution.api import execute_run

from spatial_assets import ProjectConfig, build_definitions
from spatial_assets.demo import town
from tests.support.shapes import relabelled, spliced

STATIONS = town.stations().to_crs(4326)
CHECKS = ["crs_domain", "geometry_validity", "completeness", "schema", "content"]
LAYER = dg.AssetSelection.assets("stations")
CHECKS_ONLY = dg.AssetSelection.checks_for_assets("stations")


@pytest.fixture
def execute(site):
    with dg.DagsterInstance.ephemeral() as instance:

        def execute(selection):
            job = dg.define_asset_job("chosen", selection)
            definitions = dg.Definitions.merge(
                build_definitions(site.config), dg.Definitions(jobs=[job])
            )
            return definitions.resolve_job_def("chosen").execute_in_process(
                instance=instance, raise_on_error=False
            )

        yield execute


def outcomes(result):
    return {check.check_name: check.passed for check in result.get_asset_check_evaluations()}


def materialized(result):
    return {
        e.asset_key.to_user_string(): e.materialization
        for e in result.get_asset_materialization_events()
    }


def test_layer_has_its_blocking_checks_and_its_inputs_as_dependencies(site):
    site.deliver("stations", STATIONS)
    site.configure(paired={"nearest": {"left": "stations", "right": "stations"}})
    graph = build_definitions(site.config).resolve_asset_graph()
    assert graph.get(dg.AssetKey("paired")).parent_keys == {dg.AssetKey("stations")}
    for name, checks in (("stations", CHECKS), ("paired", [*CHECKS[:-1], "join_match_rate"])):
        keys = graph.get(dg.AssetKey(name)).check_keys
        assert {key.name for key in keys} == {*checks, "status"}
        assert {key.name for key in keys if graph.get_check_spec(key).blocking} == {*checks}


def test_materialization_carries_its_version_checks_and_map(site, execute):
    site.deliver("stations", STATIONS)
    first, again = execute(LAYER), execute(LAYER)
    assert outcomes(first) == outcomes(again) == dict.fromkeys([*CHECKS, "status"], True)
    events = [materialized(result)["stations"] for result in (first, again)]
    assert {event.tags["dagster/data_version"] for event in events} == {site.versions()["stations"]}
    shown = events[0].metadata
    assert (shown["dagster/row_count"].value, shown["declared CRS"].value) == (120, "EPSG:4326")
    assert [column.name for column in shown["dagster/column_schema"].schema.columns] == [
        "station",
        "docks",
        "geometry",
    ]
    assert shown.keys().isdisjoint(["state", "frozen"])
    assert shown["map"].value.startswith("![map](data:image/svg+xml;base64,")


@pytest.mark.parametrize(
    "selection",
    [
        LAYER,
        LAYER.without_checks(),
        LAYER - dg.AssetSelection.checks(dg.AssetCheckKey(dg.AssetKey("stations"), "crs_domain")),
        dg.AssetSelection.all().without_checks(),
    ],
    ids=["with checks", "without checks", "without the failing check", "with what lies below"],
)
@pytest.mark.slow_cases
def test_no_selection_gets_a_bad_delivery_past_the_gate(site, execute, selection):
    site.deliver("stations", STATIONS)
    site.configure(sizes={"measure": "stations"})
    assert execute(dg.AssetSelection.all()).success
    before = site.published()
    site.deliver("stations", town.mislabelled(STATIONS, really=3857))
    result = execute(selection)
    assert (result.success, materialized(result), site.published()) == (False, {}, before)


def test_failed_check_shows_the_diagnosis_rows_and_map(site, execute):
    site.deliver(
        "stations", town.mislabelled(STATIONS, really=3857), extent=[-1.3, 52.4, -1.1, 52.6]
    )
    checks = {c.check_name: c for c in execute(LAYER).get_asset_check_evaluations() if not c.passed}
    assert checks.keys() == {"crs_domain", "status"}
    failed = checks["crs_domain"]
    assert failed.severity is dg.AssetCheckSeverity.ERROR
    assert "As EPSG:3857 (Web Mercator)" in failed.metadata["finding"].value
    header, _, first = failed.metadata["offending rows"].value.splitlines()[:3]
    assert dict(zip(header.split("|"), first.split("|"), strict=True))["station"] == "1"
    assert {"map", "columns", "delivered range"} <= failed.metadata.keys()


def findings(result):
    return {c.check_name: c.metadata["finding"].value for c in result.get_asset_check_evaluations()}


def test_rejection_lists_all_its_rows_and_says_what_is_still_served(site, execute):
    site.deliver("stations", STATIONS)
    execute(LAYER)
    bowtie = shapely.Polygon([(-1.2, 52.5), (-1.1, 52.6), (-1.1, 52.5), (-1.2, 52.6)])
    site.deliver("stations", STATIONS.set_geometry([*STATIONS.geometry[:75], *[bowtie] * 45]))
    checks = {c.check_name: c for c in execute(LAYER).get_asset_check_evaluations()}
    failed = checks["geometry_validity"]
    assert re.search(
        r"arrival 2, stations.gpkg. Version \w{12}, of .* UTC, is still",
        failed.description,
    )
    assert failed.metadata["offending rows"].value.endswith("the first 20 of 45: 76 to 120")
    assert len(gpd.read_file(failed.metadata["offending rows, in full"].value)) == 45


def test_unreadable_delivery_gives_its_reason_on_every_check(site, execute):
    site.deliver("stations", STATIONS).write_text("<html>Log in</html>")
    told = findings(execute(LAYER))
    assert told.keys() == {*CHECKS, "status"}
    assert all("stations.gpkg is a web page" in finding for finding in told.values())


def test_source_that_is_gone_leaves_the_checks_of_what_is_published_green(site, execute):
    path = site.deliver("stations", STATIONS)
    execute(LAYER)
    path.unlink()
    result = execute(LAYER)
    assert outcomes(result) == dict.fromkeys(CHECKS, True) | {"status": False}
    assert "nothing is at incoming/stations.gpkg" in findings(result)["status"]


def test_executing_the_checks_of_a_rejected_layer_keeps_the_diagnosis(site, execute):
    for delivery in (STATIONS, town.mislabelled(STATIONS, really=3857)):
        site.deliver("stations", delivery)
        execute(LAYER)
    result = execute(CHECKS_ONLY)
    assert outcomes(result) == dict.fromkeys(CHECKS, True) | {"status": False}
    said = findings(result)["crs_domain"]
    assert re.search("checked the published version.*A later version was rejected", said)
    assert "As EPSG:3857" in findings(result)["status"]


def test_rollback_is_a_materialization_even_if_the_same_step_rejects_a_delivery(site, execute):
    for count in (120, 100):
        site.deliver("stations", STATIONS[:count])
        execute(LAYER)
    site.cli("recall", "stations")
    site.deliver("stations", town.mislabelled(STATIONS, really=3857))
    result = execute(LAYER)
    assert materialized(result)["stations"].metadata["outcome"].value == "rolled back"
    assert (outcomes(result)["status"], site.states()) == (False, {"stations": "rejected"})


def test_checks_only_run_judges_the_published_version_and_never_a_pending_delivery(site, execute):
    site.deliver("stations", STATIONS)
    execute(LAYER)
    site.deliver("stations", town.mislabelled(STATIONS, really=3857))
    result = execute(CHECKS_ONLY)
    assert (outcomes(result), materialized(result)) == (
        dict.fromkeys([*CHECKS, "status"], True),
        {},
    )
    assert site.ledger_rows()["arrivals"] == 1


@pytest.mark.parametrize(
    ("settings", "recalled"),
    [
        ({"extent": [-1.3, 52.45, -1.1, 52.56]}, True),
        ({"extent": [30, 10, 31, 11]}, False),
    ],
    ids=["an extent that shows the wrong zone", "a stale extent"],
)
@pytest.mark.slow_cases
def test_version_that_fails_todays_checks_is_recalled_unless_only_unexpected(
    site, execute, settings, recalled
):
    site.deliver("stations", relabelled(STATIONS.to_crs(32630), 32631))
    site.configure(sizes={"measure": "stations"})
    execute(dg.AssetSelection.all())
    site.configure(stations=settings)
    assert outcomes(execute(CHECKS_ONLY))["crs_domain"] is False
    assert (site.states() == {"stations": "recalled", "sizes": "contaminated"}) == recalled
    if recalled:
        assert materialized(execute(dg.AssetSelection.assets("sizes"))) == {}
        site.cli("accept", "stations")
        assert execute(CHECKS_ONLY).success


def test_stale_extent_recalls_nothing_although_rows_were_set_aside(site, execute):
    stray = spliced(STATIONS, STATIONS.to_crs(3857), [7])
    site.deliver("stations", stray, quarantine_up_to=0.05)
    execute(LAYER)
    site.configure(stations={"extent": [-1.3, 52.45, -1.19, 52.56]})
    assert outcomes(execute(CHECKS_ONLY))["crs_domain"] is False
    assert site.status()["incidents"] == []


def test_decisions_are_jobs(site, execute):
    site.deliver("stations", town.mislabelled(STATIONS, really=4277))
    execute(LAYER)

    def decide(word, **config):
        job = build_definitions(site.config).resolve_job_def(f"{word}_layer")
        run_config = {
            "ops": {f"record_{word}": {"config": {"layer": "stations", "who": "a test", **config}}}
        }
        return job.execute_in_process(run_config, raise_on_error=False).success

    assert not decide("accept")
    assert decide("recall", why="wrong datum")
    assert site.status()["incidents"][0]["timeline"][0]["who"] == "a test"
    assert decide("accept")
    assert not decide("repair", crs="nonsense")
    decisions = site.ledger_rows()["decisions"]
    assert decide("repair", crs=4277, dry_run=True)
    assert site.ledger_rows()["decisions"] == decisions
    assert decide("repair", crs=4277)
    execute(LAYER)
    assert site.history("stations")["versions"][0]["source_crs"] == "EPSG:4277"


def test_schedule_refreshes_the_sources_at_the_set_time():
    layers = {"input": {"source": "a.gpkg"}, "type": {"measure": "input"}}
    for settings, cron in (
        ({}, ["0 3 * * *"]),
        ({"schedule": "13:30"}, ["30 13 * * *"]),
        ({"schedule": "off"}, []),
    ):
        definitions = build_definitions(ProjectConfig(layers=layers, **settings))
        dg.Definitions.validate_loadable(definitions)
        assert [schedule.cron_schedule for schedule in definitions.schedules] == cron


OWN_ASSETS = """
import dagster as dg
from pathlib import Path
from spatial_assets import read_layer

@dg.asset(deps=["stations"], key_prefix="reports")
def count():
    here = Path(__file__).parent
    (here / "count.txt").write_text(str(len(read_layer("stations", here))))

@dg.asset
def unrelated():
    raise AssertionError

defs = dg.Definitions([count, unrelated])
"""


def test_users_own_assets_are_in_the_blast_radius_and_rebuilt_with_it(site):
    site.settings["definitions"] = "mine.py"
    site.deliver("stations", STATIONS)
    (site.root / "mine.py").write_text(OWN_ASSETS)
    assert "reports/count: materialized" in site.cli("run")
    assert "reports/count" not in site.cli("run")
    site.deliver("stations", STATIONS[:100])
    site.cli("run")
    assert (site.root / "count.txt").read_text() == "100"
    site.cli("recall", "stations")
    assert site.status()["incidents"][0]["blast_radius"]["reports/count"]["state"] == "contaminated"
    site.cli("run")
    assert (site.root / "count.txt").read_text() == "120"


def test_re_executed_recall_leaves_the_restored_version_alone(site):
    for count in (100, 110):
        site.deliver("stations", STATIONS[:count])
        site.settle()
    job = build_definitions(site.config).resolve_job_def("recall_layer")
    config = {"ops": {"record_recall": {"config": {"layer": "stations"}}}}
    with dg.DagsterInstance.ephemeral() as instance:
        first = job.execute_in_process(config, instance=instance).run_id
        site.settle()
        again = instance.create_run_for_job(
            job, run_config=config, root_run_id=first, parent_run_id=first
        )
        assert not execute_run(InMemoryJob(job), again, instance).success
    assert (site.states(), len(site.read("stations"))) == ({"stations": "ok"}, 100)


def test_own_asset_that_ends_the_process_keeps_no_layer_from_being_built(site):
    site.settings["definitions"] = "mine.py"
    site.deliver("a", STATIONS)
    site.deliver("z", STATIONS)
    site.configure(b={"measure": "a"}, c={"measure": "b"}, y={"measure": "z"})
    (site.root / "mine.py").write_text(
        "import os, dagster as dg\n@dg.asset(deps=['z'])\ndef abrupt():\n    os._exit(0)\n"
        "@dg.asset_check(asset='a', blocking=True)\ndef sound():\n"
        "    return dg.AssetCheckResult(passed=True)\n"
        "defs = dg.Definitions([abrupt], asset_checks=[sound])"
    )
    site.start("run").communicate()
    assert set(site.states().values()) == {"ok"}
    assert "behind their inputs: abrupt" in site.cli("status")
