import pytest
import requests

from spatial_assets.demo import town
from spatial_assets.planner.selection import INCIDENT_TAG
from tests.spatial_assets.reports.alerting.scraping import Scraped
from tests.support.dev import dev_server, finished_runs
from tests.support.servers import free_port

STATIONS = town.stations().to_crs(4326)


@pytest.mark.long
def test_redelivery_and_repair_each_rebuild_exactly_their_subgraph_unattended(site):
    site.settings |= {"poll_every": "1s", "schedule": "off"}
    site.deliver("stations", STATIONS)
    site.deliver("wards", town.wards())
    site.configure(
        placed={"join": {"left": "stations", "right": "wards"}}, sizes={"measure": "wards"}
    )
    for shadow in ("resources.py", "sensors.py", "checks.py"):
        (site.root / shadow).write_text("raise ImportError('a file of the user, not ours')")
    site.cli("run")

    port = free_port()
    with dev_server(site, port):
        metrics = Scraped(requests.get(f"http://127.0.0.1:{port}/metrics", timeout=60).text)
        assert metrics.value("crs_validation_total", layer="stations", verdict="ok") == 120
        site.deliver("stations", STATIONS[:100])
        finished_runs(site, 3)
        assert (site.last_run_steps(), len(site.read("placed"))) == ({"placed"}, 100)
        site.deliver("stations", town.mislabelled(STATIONS, really=4277))
        finished_runs(site, 4)
        (incident,) = site.status()["incidents"]

    site.cli("repair", "stations", "--crs", "EPSG:4277")
    with dev_server(site):
        runs = finished_runs(site, 6)
    selected = ["".join(key.to_user_string() for key in run.asset_selection) for run in runs[1:]]
    assert selected == ["stations", "placed", "stations", "stations", "placed"]
    assert len(site.read("placed")) == 120
    assert [run.is_success for run in runs] == [True, True, True, False, True, True]
    assert runs[-2].tags[INCIDENT_TAG] == str(incident["id"])
    assert (set(site.states().values()), site.status()["incidents"]) == ({"ok"}, [])
