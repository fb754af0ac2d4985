"""The sensors, ticked by hand against a real instance."""

import dagster as dg
import pytest

from spatial_assets.demo import town
from spatial_assets.planner.selection import INCIDENT_TAG
from spatial_assets.sensors.launching import QUICK_TRIES
from tests.support.daemon import Daemon
from tests.support.web import publisher

STATIONS = town.stations().to_crs(4326)


@pytest.fixture
def daemon(site):
    site.settings["poll_every"] = "0s"
    site.deliver("stations", STATIONS)
    site.deliver("wards", town.wards())
    site.configure(
        placed={"join": {"left": "stations", "right": "wards"}}, sizes={"measure": "placed"}
    )
    with dg.DagsterInstance.ephemeral() as instance:
        daemon = Daemon(site, instance)
        assert daemon.tick("drift") == []
        assert daemon.take_steps(daemon.tick("delivery")) == {
            "stations",
            "wards",
            "placed",
            "sizes",
        }
        assert daemon.is_idle()
        yield daemon


def test_delivery_is_taken_only_once_it_has_stopped_changing(site, daemon):
    for count in (100, 101, 102):
        site.deliver("stations", STATIONS[:count])
        assert daemon.tick("delivery") == []
    assert daemon.execute(daemon.tick("delivery")) == {"stations"}
    assert daemon.come_to_rest() == [{"placed"}, {"sizes"}]


def test_recall_during_a_rejection_takes_one_run_which_records_the_rollback(site, daemon):
    good = site.versions()
    for delivery in (STATIONS[:100], town.mislabelled(STATIONS, really=3857)):
        site.deliver("stations", delivery)
        daemon.come_to_rest(daemon.take_steps)
    site.cli("recall", "stations")
    assert daemon.come_to_rest() == [{"stations", "placed", "sizes"}]
    assert (site.versions(), site.states()["stations"]) == (good, "rejected")
    latest = daemon.instance.get_latest_materialization_event(dg.AssetKey("stations"))
    assert latest.asset_materialization.metadata["outcome"].value == "rolled back"


def test_rejection_is_not_retried_and_holds_up_no_join_whose_other_input_changed(site, daemon):
    site.deliver("stations", town.mislabelled(STATIONS, really=3857))
    site.deliver("wards", town.wards()[1:])
    daemon.tick("delivery")
    daemon.execute(daemon.tick("delivery"))
    assert daemon.come_to_rest() == [{"placed"}, {"sizes"}]
    assert site.states() == {"stations": "rejected", "wards": "ok", "placed": "ok", "sizes": "ok"}


def test_recall_is_shown_on_the_assets_and_its_run_is_tagged(site, daemon):
    site.cli("recall", "stations")
    assert daemon.is_idle()  # frozen, with nothing to go back to
    shown = {
        event.asset_key.to_user_string(): event.metadata["state"].value for event in daemon.events
    }
    assert shown == {"stations": "recalled", "placed": "contaminated", "sizes": "contaminated"}
    site.cli("repair", "stations", "--crs", "EPSG:4277")
    requests = daemon.tick("drift")
    assert requests[0].tags[INCIDENT_TAG] == str(site.status()["incidents"][0]["id"])
    assert daemon.execute(requests) == {"stations", "placed", "sizes"}
    assert daemon.is_idle()
    assert [event.metadata["state"].value for event in daemon.events[3:]] == ["unfrozen"] * 3


def test_no_second_run_is_launched_while_one_is_under_way(site, daemon):
    site.configure(sizes={"exports": ["gpkg"]})
    (request,) = daemon.tick("drift")
    job = daemon.repository.get_implicit_global_asset_job_def()
    run = daemon.instance.create_run_for_job(
        job, asset_selection=set(request.asset_selection), status=dg.DagsterRunStatus.STARTED
    )
    assert daemon.is_idle()
    daemon.instance.report_run_failed(run)
    (retry,) = daemon.tick("drift")
    assert retry.run_key != request.run_key


def test_run_that_keeps_crashing_is_given_up_with_an_incident(site, daemon):
    site.configure(sizes={"exports": ["gpkg"]})
    keys = [request.run_key for _ in range(QUICK_TRIES + 3) for request in daemon.tick("drift")]
    assert len(keys) == len(set(keys)) == QUICK_TRIES
    assert [(i["layer"], i["cause"]) for i in site.status()["incidents"]] == [("sizes", "crashed")]
    site.settle()
    assert site.status()["incidents"] == []


def test_lost_file_is_restored(site, daemon):
    (site.root / "published" / "sizes.parquet").unlink()
    assert daemon.execute(daemon.tick("drift")) == {"sizes"}
    assert "sizes.parquet" in site.published()
    assert daemon.is_idle()


@pytest.mark.parametrize("definitions", [None, "mine.py"])
@pytest.mark.slow_cases
def test_idle_project_launches_nothing_whatever_the_order_of_its_inputs(site, definitions):
    site.settings |= {"poll_every": "0s", "definitions": definitions}
    site.deliver("stations", STATIONS)
    site.deliver("boroughs", town.wards())
    site.configure(by_borough={"join": {"left": "stations", "right": "boroughs"}})
    (site.root / "mine.py").write_text("import dagster\ndefs = dagster.Definitions()")
    site.cli("run")
    assert set(site.states().values()) == {"ok"}
    with site.dagster() as instance:
        daemon = Daemon(site, instance)
        assert daemon.come_to_rest() == []
        site.deliver("stations", STATIONS[:100])
        assert daemon.come_to_rest(daemon.take_steps) == [{"stations"}, {"by_borough"}]
    assert site.status()["incidents"] == []


def test_inputs_edited_before_a_reload_cause_one_rebuild(site, daemon):
    site.configure(sizes={"measure": "wards"}, later={"measure": "stations"})
    site.layers.pop("placed")
    site.configure()
    assert daemon.come_to_rest(daemon.take_steps) == [{"sizes"}]
    assert len(site.read("sizes")) == len(town.WARDS)


def test_rule_removed_before_a_reload_is_not_asked_of_the_run(site):
    site.deliver("wards", town.wards(), rules={"kept": "true", "gone": "true"})
    with dg.DagsterInstance.ephemeral() as instance:
        daemon = Daemon(site, instance)
        site.configure(wards={"rules": {"kept": "true"}})
        (request,) = daemon.tick("delivery") + daemon.tick("delivery")
        assert {"kept", "gone"} & {key.name for key in request.asset_check_keys} == {"kept"}
        # As a run's own process does, this loads the definitions anew.
        assert Daemon(site, instance).execute([request]) == {"wards"}
    assert site.states() == {"wards": "ok"}


def test_missing_source_is_reported_once_and_taken_up_when_it_is_back(site, daemon):
    path = site.root / "incoming" / "stations.gpkg"
    delivery = path.read_bytes()
    path.unlink()
    assert len(daemon.come_to_rest(daemon.take_steps)) == 1
    assert "nothing is at" in site.status()["layers"]["stations"]["reason"]
    path.write_bytes(delivery)
    assert len(daemon.come_to_rest(daemon.take_steps)) == 1
    assert (site.states()["stations"], site.status()["incidents"]) == ("ok", [])


def test_download_that_failed_in_the_scheduled_run_is_tried_again(site):
    site.settings["poll_every"] = "0s"
    with publisher() as server, dg.DagsterInstance.ephemeral() as instance:

        def offer(count, status=200):
            content = STATIONS[:count].to_json().encode()

            def reply(request):  # with no sign of a change, not even a length
                request.send_response(status if request.command == "GET" else 200)
                request.end_headers()
                request.wfile.write(content * (request.command == "GET"))

            server.replies["/stations.geojson"] = reply

        offer(100)
        site.configure(stations={"source": f"{server.origin}/stations.geojson"})
        daemon = Daemon(site, instance)
        assert daemon.come_to_rest(daemon.take_steps) == [{"stations"}]
        offer(110, status=403)
        scheduled = daemon.repository.get_job("refresh_sources")
        assert not scheduled.execute_in_process(instance=instance, raise_on_error=False).success
        offer(110)
        assert daemon.come_to_rest(daemon.take_steps) == [{"stations"}]
    assert (len(site.read("stations")), site.status()["incidents"]) == (110, [])


def test_sound_layer_that_a_failed_run_skipped_gets_its_checks_back(site, daemon):
    site.deliver("stations", town.mislabelled(STATIONS, really=3857))
    daemon.come_to_rest()
    daemon.tick("drift")
    daemon.checks.clear()
    placed = daemon.repository.asset_graph.get(dg.AssetKey("placed")).check_keys
    job = daemon.job([dg.AssetKey("stations"), dg.AssetKey("placed")], placed)
    assert not job.execute_in_process(instance=daemon.instance, raise_on_error=False).success
    assert daemon.tick("drift") == []
    assert {each.asset_check_key: each.passed for each in daemon.checks} == dict.fromkeys(
        placed, True
    )
