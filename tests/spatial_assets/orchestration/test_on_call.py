"""An incident from start to end, in a real browser with the real daemon."""

import os
import re
from pathlib import Path
from urllib.parse import urljoin

import geopandas as gpd
import pytest
from playwright.sync_api import TimeoutError, expect

from spatial_assets.demo import town
from tests.support.browser import PATIENCE_MS, browser_page
from tests.support.dev import dev_server
from tests.support.servers import wait_for

LAYERS = ("stations", "boroughs", "by_borough")


class OnCall:
    def __init__(self, site, page, url):
        self.site, self.page, self.url = site, page, url

    def photograph(self, name):
        if folder := os.environ.get("SPATIAL_ASSETS_SCREENSHOTS"):
            self.page.screenshot(path=Path(folder, f"{name}.png"))

    def launch(self, job, **config):
        """By editing the Launchpad's starting config, as a person would."""
        self.page.goto(f"{self.url}/locations/spatial_assets.workspace/jobs/{job}/playground")
        self.page.get_by_text("why").first.wait_for()
        editor = "document.querySelector('.CodeMirror').CodeMirror"
        text = self.page.evaluate(f"{editor}.getValue()")
        for key, value in config.items():
            text, count = re.subn(rf"(?m)^(\s+{key}):.*$", rf"\1: {value}", text)
            assert count == 1, text
        self.page.evaluate(f"text => {editor}.setValue(text)", text)
        expect(self.page.get_by_role("button", name="Launch Run")).to_be_enabled(
            timeout=PATIENCE_MS
        )
        self.photograph(job)
        self.page.get_by_role("button", name="Launch Run").click()
        self.page.wait_for_url("**/runs/*")

    def press(self, link, job):
        """Follow a link to the Launchpad, and launch what it has filled in."""
        self.page.goto(urljoin(self.page.url, link.first.get_attribute("href")))
        launch = self.page.get_by_role("button", name="Launch Run")
        expect(launch).to_be_enabled(timeout=PATIENCE_MS)
        self.photograph(job)
        assert f"/jobs/{job}/" in self.page.url
        launch.click()
        self.page.wait_for_url("**/runs/*")

    def sees(self, step, **states):
        """Once `status` has come to these, each layer's page gives its state and reason."""
        wait_for(lambda: self.site.states() == states, lambda: f"{step}: {self.site.status()}")
        for name, layer in self.site.status()["layers"].items():
            told = layer["state"] + ", frozen: do not use it" * layer["frozen"]
            told += f". {layer['reason'] or ''}".rstrip()
            self.shows(f"/assets/geo/{name}?view=checks&checkDetail=status", told)
            self.photograph(f"{step}-{name}")
        self.shows("/assets/geo/by_borough?view=lineage&lineageScope=upstream", "stations")
        checked = self.page.get_by_text(re.compile(r"^\d / \d Passed$"))
        expect(checked).to_have_count(len(LAYERS), timeout=PATIENCE_MS)
        self.photograph(f"{step}-graph")

    def shows(self, path, text):
        def is_there():
            self.page.goto(self.url + path)
            found = self.page.get_by_text(
                re.compile("^" + re.escape(text).replace("/", r"\/"))
            ).first
            try:
                found.wait_for(timeout=8000)
            except TimeoutError:
                return False
            return True

        wait_for(is_there, lambda: f"{text!r} in {self.page.inner_text('body')}")

    def red_layers(self):
        """Those whose latest run failed to build them, and those with a check that is an error."""
        query = """query($keys: [AssetKeyInput!]!) {
          assetsLatestInfo(assetKeys: $keys) {
            assetKey { path } latestRun { id status } latestMaterialization { runId } }
          assetNodes(assetKeys: $keys) { assetKey { path } assetChecksOrError { ... on AssetChecks {
            checks { executionForLatestMaterialization { status evaluation { severity } } }
          } } } }"""
        variables = {"keys": [{"path": ["geo", name]} for name in LAYERS]}
        reply = self.page.request.post(
            f"{self.url}/graphql", data={"query": query, "variables": variables}
        )
        data = reply.json()["data"]
        failed = {
            each["assetKey"]["path"][1]
            for each in data["assetsLatestInfo"]
            if each["latestRun"]["status"] == "FAILURE"
            and each["latestRun"]["id"] != each["latestMaterialization"]["runId"]
        }
        errors = {
            node["assetKey"]["path"][1]
            for node in data["assetNodes"]
            for check in node["assetChecksOrError"]["checks"]
            if (last := check["executionForLatestMaterialization"])
            and (
                last["status"] == "EXECUTION_FAILED"
                or (last["status"] == "FAILED" and last["evaluation"]["severity"] == "ERROR")
            )
        }
        return failed, errors

    def comes_to(self, failed, errors):
        wait_for(lambda: self.red_layers() == (failed, errors), lambda: str(self.red_layers()))


@pytest.mark.long
def test_screen_agrees_with_status_through_a_rejection_a_repair_a_recall_and_its_release(
    site, real_layer
):
    stations = gpd.read_file(real_layer("london_cycle_hire.geojson"))
    site.settings |= {"poll_every": "2s", "schedule": "off", "key_prefix": "geo"}
    site.deliver("stations", stations)
    site.configure(
        boroughs={"source": str(real_layer("london_boroughs.zip"))},
        by_borough={"join": {"left": "stations", "right": "boroughs"}},
    )
    site.cli("run")
    well = dict.fromkeys(LAYERS, "ok")
    with dev_server(site) as url, browser_page() as page:
        person = OnCall(site, page, url)

        site.deliver("stations", town.mislabelled(stations[:700], really=3857))
        wait_for(lambda: site.states()["stations"] == "rejected", "the rejection")
        person.comes_to(failed={"stations"}, errors=set())
        person.sees("rejection", **well | {"stations": "rejected"})
        person.shows("/assets/geo/stations?view=checks&checkDetail=crs_domain", "700 of 700")
        expect(
            page.get_by_text(re.compile(r"stations\.gpkg\. Version .* is still published")).first
        ).to_be_in_viewport(ratio=1)
        person.photograph("rejection-finding")

        page.goto(page.get_by_role("link", name="The report").first.get_attribute("href"))
        assert page.title() == "geo: 1 layer needs you"
        person.photograph("report")
        person.press(page.get_by_role("link", name="Repair in Dagster"), "geo_repair_layer")
        wait_for(lambda: site.status()["layers"]["by_borough"]["features"] <= 700, "the rebuild")
        person.comes_to(failed=set(), errors=set())
        person.sees("repair", **well)

        person.launch("geo_recall_layer", layer="boroughs", who="the GIS team", why="old borders")
        expect(page.get_by_text("1 layer below it: by_borough").first).to_be_visible(
            timeout=PATIENCE_MS
        )
        person.comes_to(failed=set(), errors={"boroughs", "by_borough"})
        person.sees("recall", stations="ok", boroughs="recalled", by_borough="contaminated")
        reason = site.status()["layers"]["by_borough"]["reason"]
        assert "boroughs was recalled by the GIS team in incident 2: old borders." in reason
        person.shows("/assets/geo/by_borough", "stations joined to boroughs")
        page.get_by_text("bounds in EPSG:4326").first.wait_for()
        expect(page.get_by_text(re.compile("^(state|frozen)$"))).to_have_count(0)
        person.photograph("recall-overview")

        person.shows("/assets/geo/boroughs?view=checks&checkDetail=status", "recalled")
        person.press(page.get_by_role("link", name="accept boroughs"), "geo_accept_layer")
        person.sees("release", **well)
        person.comes_to(failed=set(), errors=set())
