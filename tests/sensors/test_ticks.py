"""The sensors, ticked by hand against a real instance."""

import dagster as dg
import pytest

from sensors.launching import INCIDENT_TAG, MOST_TRIES
from spatial_assets import build_definitions
from spatial_assets.demo import town

STATIONS = town.stations().to_crs(4326)


class Daemon:
    def __init__(self, site, instance):
        self.instance, self.cursors, self.events = instance, {}, []
        self.definitions = build_definitions(site.config)

    def tick(self, name):
        sensor = self.definitions.resolve_sensor_def(f"{name}_sensor")
        context = dg.build_sensor_context(
            self.instance, self.cursors.get(name), definitions=self.definitions
        )
        result = sensor.evaluate_tick(context)
        self.cursors[name] = result.cursor
        self.events += result.asset_events
        return result.run_requests

    def execute(self, requests):
        (request,) = requests
        job = self.definitions.resolve_implicit_global_asset_job_def()
        job.execute_in_process(
            instance=self.instance, asset_selection=request.asset_selection, raise_on_error=False
        )
        return {key.to_user_string() for key in request.asset_selection}

    def is_idle(self):
        return not any(self.tick(name) for name in ("delivery", "delivery", "drift"))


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
        assert daemon.tick("drift") == daemon.tick("delivery") == []
        assert daemon.execute(daemon.tick("delivery")) == {"stations", "wards", "placed", "sizes"}
        assert daemon.is_idle()
        yield daemon


def test_delivery_is_taken_only_once_it_has_stopped_changing(site, daemon):
    for count in (100, 101, 102):
        site.deliver("stations", STATIONS[:count])
        assert daemon.tick("delivery") == []
    assert daemon.execute(daemon.tick("delivery")) == {"stations", "placed", "sizes"}
    assert daemon.is_idle()


def test_rejection_is_not_retried_and_the_join_that_it_skipped_is_followed_up(site, daemon):
    site.deliver("stations", town.mislabelled(STATIONS, really=3857))
    site.deliver("wards", town.wards()[1:])
    daemon.tick("delivery")
    daemon.execute(daemon.tick("delivery"))
    assert daemon.execute(daemon.tick("drift")) == {"placed", "sizes"}
    assert daemon.is_idle()
    assert site.states() == {"stations": "rejected", "wards": "ok", "placed": "ok", "sizes": "ok"}


def test_recall_is_shown_on_the_assets_and_its_run_is_tagged(site, daemon):
    site.cli("recall", "stations")
    requests = daemon.tick("drift")
    assert requests[0].tags[INCIDENT_TAG] == str(site.status()["incidents"][0]["id"])
    shown = {
        event.asset_key.to_user_string(): event.metadata["state"].value for event in daemon.events
    }
    assert shown == {"stations": "recalled", "placed": "contaminated", "sizes": "contaminated"}
    daemon.execute(requests)
    assert daemon.is_idle()  # frozen, with nothing to go back to
    site.cli("repair", "stations", "--crs", "EPSG:4277")
    assert daemon.execute(daemon.tick("drift")) == {"stations", "placed", "sizes"}
    assert daemon.is_idle()
    assert [event.metadata["state"].value for event in daemon.events[3:]] == ["unfrozen"] * 3


def test_no_second_run_is_launched_while_one_is_under_way(site, daemon):
    site.cli("recall", "stations")
    (request,) = daemon.tick("drift")
    job = daemon.definitions.resolve_implicit_global_asset_job_def()
    run = daemon.instance.create_run_for_job(
        job, asset_selection=set(request.asset_selection), status=dg.DagsterRunStatus.STARTED
    )
    assert daemon.is_idle()
    daemon.instance.report_run_failed(run)
    (retry,) = daemon.tick("drift")
    assert retry.run_key != request.run_key


def test_run_that_keeps_crashing_is_given_up_with_an_incident(site, daemon):
    site.configure(sizes={"exports": ["gpkg"]})
    keys = [request.run_key for _ in range(MOST_TRIES + 3) for request in daemon.tick("drift")]
    assert len(keys) == len(set(keys)) == MOST_TRIES
    assert [(i["layer"], i["cause"]) for i in site.status()["incidents"]] == [("sizes", "crashed")]
    site.cli("run")
    assert site.status()["incidents"] == []


def test_lost_file_is_restored(site, daemon):
    (site.root / "published" / "sizes.parquet").unlink()
    assert daemon.execute(daemon.tick("drift")) == {"sizes"}
    assert "sizes.parquet" in site.published()
    assert daemon.is_idle()
