"""The files that `alerts` writes."""

import json
import re
import subprocess
from datetime import timedelta
from pathlib import Path

import pytest
import yaml
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models import alerting, dashboard, expr, prometheus

from spatial_assets.layers.settings.values import parse_duration
from spatial_assets.reports.alerting.addresses import Addresses
from spatial_assets.reports.alerting.alerts import ALERTS
from spatial_assets.reports.alerting.files import monitoring_files
from spatial_assets.resources.metrics.gauges import Gauge
from tests.support.servers import program

ROOT = Path(__file__).parents[4]
SHIPPED = ROOT / "deploy" / "monitoring"
MANUAL = "".join((ROOT / "docs" / page).read_text() for page in ("alerts.md", "metrics.md"))


def contents(folder):
    return {p.relative_to(folder): p.read_text() for p in folder.rglob("*") if p.is_file()}


def test_shipped_files_are_what_the_command_writes(site):
    site.cli("alerts", site.root)
    assert contents(SHIPPED) == contents(site.root), (
        "Run: spatial-assets alerts deploy/monitoring --force"
    )


def test_prometheus_and_alertmanager_accept_the_shipped_files():
    for command in (
        [program("promtool"), "check", "config", SHIPPED / "prometheus.yml"],
        [program("amtool"), "check-config", SHIPPED / "alertmanager.yml"],
    ):
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def test_edited_file_is_replaced_only_when_forced(site):
    site.cli("alerts", site.root)
    site.cli("alerts", site.root)
    routing = site.root / "alertmanager.yml"
    routing.write_text("mine")
    assert "alertmanager.yml" in site.cli("alerts", site.root, status=2)
    assert routing.read_text() == "mine"
    site.cli("alerts", site.root, "--force")
    assert contents(site.root) == contents(SHIPPED)


@pytest.mark.parametrize(
    "url",
    [
        "https://ann:s3cret@example.org/",
        "https://example.org/?key=s3cret",
        "https://example.org/{{ .s3cret }}",
        "https://example.org/$s3cret",
        "s3cret.example.org",
    ],
)
def test_url_with_a_secret_or_a_template_is_refused_and_not_repeated(site, url):
    for option in ("--runbook", "--webhook"):
        output = site.cli("alerts", site.root, option, url, status=2)
        assert "plain http" in output
        assert "s3cret" not in output
    assert not site.root.exists()


def test_queries_name_only_metrics_that_are_exported():
    exported = {g.metric for g in Gauge} | {"crs_validation_total", "gis_spatial_crs_drift_total"}
    text = "".join(monitoring_files(Addresses()).values())
    assert {*re.findall(r"\b(?:spatial_assets|gis_spatial|crs_validation)_\w+", text)} <= exported


def test_manual_lists_every_metric_and_alert():
    names = [gauge.metric for gauge in Gauge] + [alert.name for alert in ALERTS]
    assert [name for name in names if f"`{name}`" not in MANUAL] == []


def through(model, document):
    """Read and written again by Grafana's model, which drops the keys that it does not know."""
    register_default_plugins()
    return json.loads(JSONEncoder().encode(model.from_json(document)))


def leaves(document, path=()):
    if not isinstance(document, dict | list):
        return {(path, document)}
    items = document.items() if isinstance(document, dict) else enumerate(document)
    return {leaf for key, item in items for leaf in leaves(item, (*path, key))}


def unknown_to(model, document):
    return leaves(document) - leaves(through(model, document))


def test_dashboard_fits_grafanas_schema():
    shipped = json.loads(next(SHIPPED.rglob("*.json")).read_text())
    assert unknown_to(dashboard.Dashboard, shipped) == set()
    shipped["panels"][0]["targets"][0]["misspelt"] = 1
    assert unknown_to(dashboard.Dashboard, shipped)


def test_grafana_passes_every_alert_to_alertmanager_before_it_would_lapse(site):
    site.cli("alerts", site.root, "--alertmanager", "https://alerts.example.org/am")
    routing = yaml.safe_load((site.root / "grafana/alerting/routing.yml").read_text())
    (contact,), (policy,) = routing["contactPoints"], routing["policies"]
    (receiver,) = contact["receivers"]
    assert unknown_to(alerting.ContactPoint, receiver) == set()
    assert unknown_to(alerting.NotificationPolicy, policy) == {(("orgId",), 1)}
    assert receiver["type"] == "prometheus-alertmanager"
    assert receiver["settings"] == {"url": "https://alerts.example.org/am"}
    assert (policy["receiver"], policy.get("routes")) == (contact["name"], None)
    waits = [parse_duration(policy[key]) for key in ("group_interval", "repeat_interval")]
    assert sum(waits, timedelta()) < timedelta(minutes=2)
    assert "handleGrafanaManagedAlerts" not in "".join(contents(site.root).values())


def test_grafana_rules_fit_its_schema_and_match_those_of_prometheus():
    (group,) = yaml.safe_load((SHIPPED / "grafana/alerting/spatial-assets.yml").read_text())[
        "groups"
    ]
    (twins,) = yaml.safe_load((SHIPPED / "rules.yml").read_text())["groups"]
    sources = yaml.safe_load((SHIPPED / "grafana/datasources/spatial-assets.yml").read_text())
    assert len({rule["uid"] for rule in group["rules"]}) == len(ALERTS)
    for rule, twin in zip(group["rules"], twins["rules"], strict=True):
        *queries, threshold = rule["data"]
        assert unknown_to(alerting.Rule, rule) == set()
        assert unknown_to(expr.TypeThreshold, threshold["model"]) == set()
        for query in queries:
            assert unknown_to(prometheus.Dataquery, query["model"]) == set()
            assert query["datasourceUid"] == sources["datasources"][0]["uid"]
            assert query["model"]["instant"]
        assert re.fullmatch(r"[\w-]{1,40}", rule["uid"])
        assert rule["condition"] == threshold["refId"]
        assert threshold["model"]["expression"] == queries[0]["refId"]
        assert rule["noDataState"] == ("OK" if "ExporterDown" in rule["title"] else "KeepLast")
        assert "$" not in json.dumps(rule["labels"])
        condition = queries[0]["model"]["expr"].partition(" or on (job, instance) 0")[0]
        assert (rule["title"], rule["for"], rule["labels"], condition) == (
            twin["alert"],
            twin["for"],
            twin["labels"],
            twin["expr"].splitlines()[0],
        )
