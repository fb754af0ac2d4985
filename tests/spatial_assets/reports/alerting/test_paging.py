"""From a delivery to a webhook, through the real exporter, Prometheus and Alertmanager."""

import json
import re
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
import requests
import yaml

from spatial_assets.demo import town
from spatial_assets.reports.alerting.alerts import ALERTS
from tests.spatial_assets.reports.alerting.scraping import arrive, in_mercator, points, update
from tests.spatial_assets.reports.alerting.stack import RUNBOOK, Stack
from tests.support.servers import program, wait_for

LABELS = {alert.name: alert.labels for alert in ALERTS}


@pytest.fixture
def stack(site):
    site.deliver("stations", points(), source_group="bike hire")
    with Stack(site) as stack:
        yield stack


def test_delivery_rejected_before_the_first_scrape_pages_and_resolves_on_repair(site, stack):
    site.settle()
    site.deliver("stations", in_mercator())
    site.cli("run", status=1)
    stack.start_all()

    (alert,) = stack.notified("/page", source_group="bike hire")["alerts"]
    assert alert["labels"].items() >= {
        ("alertname", "CRSDriftDetected"),
        ("severity", "critical"),
        ("team", "data-stewardship"),
        ("layer", "stations"),
        ("declared_crs", "EPSG:4326"),
        ("expected_srid", "4326"),
        ("observed_srid", "3857"),
    }
    said = alert["annotations"]
    west, south, east, north = in_mercator().total_bounds
    assert said["coordinate_range"] == f"x {west:.9g} to {east:.9g}, y {south:.9g} to {north:.9g}"
    assert said["summary"].startswith("stations changed its CRS: expected SRID 4326, observed 3857")
    assert said["runbook_url"] == f"{RUNBOOK}#a-delivery-was-rejected"
    assert re.search("quarantine.*ask the publisher.*Do not reproject", said["action"])
    stack.notified("/platform", source_group="bike hire")

    site.cli("repair", "stations", "--crs", "EPSG:3857")
    site.settle()
    stack.notified("/page", "resolved")
    assert [notice["status"] for notice in stack.sent("/page")] == ["firing", "resolved"]
    assert stack.sent("/ticket") == []


def test_drill_pages_under_its_own_label_and_resolves(site, stack):
    stack.start_all()
    site.cli("drill", "--for", "1h")
    (alert,) = stack.notified("/page", source_group="_drill")["alerts"]
    assert alert["annotations"]["summary"].startswith("This is a drill. ")
    assert alert["labels"]["observed_srid"] == "3857"
    site.cli("drill", "--for", "0s")
    stack.notified("/page", "resolved", source_group="_drill")


def test_every_grafana_query_runs_against_prometheus(site, stack):
    site.configure(by_ward={"join": {"left": "stations", "right": "wards"}})
    arrive(site, "wards", town.wards())
    for name in ("stations", "by_ward"):
        update(site, name)
    arrive(site, "stations", in_mercator())
    site.cli("recall", "wards")
    stack.start_all()
    wait_for(lambda: stack.query("increase(crs_validation_total[1h])"), "two scrapes")

    grafana = stack.folder / "grafana"
    dashboard = json.loads(next(grafana.rglob("*.json")).read_text())
    (variable,) = dashboard["templating"]["list"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    assert {series["metric"][label] for series in stack.query(metric)} == {*site.layers}
    for panel in dashboard["panels"]:
        for target in panel["targets"]:
            assert stack.query(target["expr"].replace("$layer", variable["allValue"])), target

    (group,) = yaml.safe_load((grafana / "alerting/spatial-assets.yml").read_text())["groups"]
    holding = set()
    for rule in group["rules"]:
        found, *ranges = (stack.query(step["model"]["expr"]) for step in rule["data"][:-1])
        assert all(ranges), "Grafana takes one empty query for no data, and would not fire"
        assert found or rule["noDataState"] == "OK", "Grafana would keep its last state"
        for series in (each for each in found if float(each["value"][1]) > 0):
            holding.add(rule["title"])
            labels = series["metric"].items()
            assert all(sum(r["metric"].items() <= labels for r in edge) == 1 for edge in ranges)
    assert holding == {
        "CRSDriftDetected",
        "CRSCascadeFrozen",
        "CRSCoordinateDomainViolation",
        "CRSFailuresClimbing",
    }


def fire(stack, *alerts):
    """Straight at Alertmanager, for the rules that take minutes to fire."""
    body = [
        {"labels": {"alertname": name, "layer": layer, "source_group": group, **LABELS[name]}}
        for name, layer, group in alerts
    ]
    url = f"{stack.urls['alertmanager']}/api/v2/alerts"
    requests.post(url, json=body, timeout=60).raise_for_status()


def named(notice):
    return {(a["labels"]["alertname"], a["labels"]["layer"]) for a in notice["alerts"]}


def test_source_group_is_paged_once_however_many_layers_and_rules(stack):
    stack.start_alertmanager()
    layers = ("wards", "streets")
    fire(stack, *(("CRSDriftDetected", layer, "council") for layer in layers))
    stack.notified("/page", source_group="council")
    later = [alert.name for alert in ALERTS if alert.pages and alert.minutes]
    fire(stack, *((name, layer, "council") for name in later for layer in layers))
    for group in ("health", "rail"):  # by the second, the council's group has had its turn again
        fire(stack, ("CRSFailuresClimbing", group, group))
        stack.notified("/page", source_group=group)

    (page,) = stack.sent("/page", source_group="council")
    assert named(page) == {("CRSDriftDetected", layer) for layer in layers}


def test_tickets_and_platform_alerts_page_nobody(stack):
    stack.start_alertmanager()
    quiet = [alert for alert in ALERTS if not alert.pages]
    fire(stack, *((alert.name, "wards", "council") for alert in quiet))
    for name in ("SpatialAssetsExporterDown", "SpatialAssetsRunsCrashing"):
        stack.notified("/platform", alertname=name)
    assert named(stack.notified("/ticket")) == {
        (alert.name, "wards") for alert in quiet if alert.labels["team"] == "data-stewardship"
    }
    assert stack.sent("/page") == []


def test_silence_covers_one_layer_and_expires(stack):
    stack.start_alertmanager()

    def amtool(*words):
        command = [program("amtool"), f"--alertmanager.url={stack.urls['alertmanager']}", *words]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    silence = amtool("silence", "add", "layer=wards", "-d", "2h", "-a", "tests", "-c", "Backfill")
    fire(
        stack,
        ("CRSDriftDetected", "wards", "council"),
        ("CRSFailuresClimbing", "streets", "council"),
    )
    assert named(stack.notified("/page")) == {("CRSFailuresClimbing", "streets")}

    soon = datetime.now(UTC) + timedelta(seconds=5)
    amtool("silence", "update", silence, f"--end={soon.isoformat()}")
    wait_for(
        lambda: ("CRSDriftDetected", "wards") in named(stack.sent("/page")[-1]),
        "the silence to run out",
    )
