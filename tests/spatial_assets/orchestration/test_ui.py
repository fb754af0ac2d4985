"""The Dagster UI, in a real browser."""

import re

from playwright.sync_api import expect

from spatial_assets.demo import town
from tests.support.browser import PATIENCE_MS, browser_page
from tests.support.dev import dev_server, finished_runs

STATIONS = town.stations().to_crs(4326)


def test_materialize_button_publishes_a_good_delivery_and_explains_a_bad_one(site, busy_port):
    site.settings |= {"poll_every": "1d", "schedule": "off"}  # so that only the button launches
    site.deliver("stations", STATIONS)
    with dev_server(site, busy_port) as url, browser_page() as page:
        assert "Going on without them" in (site.root / "dev.log").read_text()  # the metrics

        def materialize(runs):
            page.goto(f"{url}/assets/stations")
            page.get_by_text(
                "Delivered as incoming/stations.gpkg."
            ).wait_for()  # the button is dead until then
            page.get_by_role("button", name=re.compile("Materialize")).first.click()
            page.get_by_text("Launched run").wait_for()
            return finished_runs(site, runs)[-1].is_success

        assert materialize(1)
        page.goto(f"{url}/assets/stations")
        expect(page.get_by_text("bounds in EPSG:4326").first).to_be_visible(timeout=PATIENCE_MS)
        published = site.published()

        site.deliver("stations", town.mislabelled(STATIONS, really=3857))
        assert not materialize(2)
        page.goto(f"{url}/assets/stations?view=checks&checkDetail=crs_domain")
        expect(page.get_by_text("As EPSG:3857 (Web Mercator)").first).to_be_visible(
            timeout=PATIENCE_MS
        )
        assert site.published() == published
