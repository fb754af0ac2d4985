"""Grafana's provisioning: data sources, the dashboard's provider, alert rules and their route."""

from typing import Any

from spatial_assets.reports.alerting.addresses import Addresses
from spatial_assets.reports.alerting.alerts import ALERTS, JOB, SAME_LAYER, Alert
from spatial_assets.resources.metrics.collector import EDGES

FOLDER = "Spatial assets"
PROMETHEUS = {"type": "prometheus", "uid": "spatial-assets-prometheus"}
_EXPRESSION = {"type": "__expr__", "uid": "__expr__"}
# Where Grafana's packages and its image look for these files.
_PROVISIONING = "/etc/grafana/provisioning"


def data_sources(addresses: Addresses) -> dict[str, Any]:
    """Return the provisioning of Prometheus and Alertmanager as Grafana's data sources."""
    prometheus = {"name": "Spatial assets Prometheus", **PROMETHEUS, "url": addresses.prometheus}
    # This source only shows Alertmanager's alerts and silences. `routing` sends alerts there.
    alertmanager = {
        "name": "Spatial assets Alertmanager",
        "type": "alertmanager",
        "uid": "spatial-assets-alertmanager",
        "url": addresses.alertmanager,
        "jsonData": {"implementation": "prometheus"},
    }
    sources = [{**source, "access": "proxy"} for source in (prometheus, alertmanager)]
    return {"apiVersion": 1, "datasources": sources}


def dashboard_provider() -> dict[str, Any]:
    """Return the provisioning that tells Grafana where the dashboard's file lies."""
    options = {"path": f"{_PROVISIONING}/dashboards/{JOB}"}
    provider = {"name": JOB, "folder": FOLDER, "type": "file", "options": options}
    return {"apiVersion": 1, "providers": [provider]}


def routing(addresses: Addresses) -> dict[str, Any]:
    """Return the contact point and policy that hand all of Grafana's alerts to Alertmanager.

    They then take the same routes as Prometheus's alerts.
    """
    receiver = {
        "uid": f"{JOB}-alertmanager",
        "type": "prometheus-alertmanager",
        "settings": {"url": addresses.alertmanager},
    }
    policy = {
        "orgId": 1,
        "receiver": JOB,
        "group_by": ["alertname"],
        "group_wait": "5s",
        # Alertmanager takes an alert for resolved if it is not repeated within a few minutes.
        "group_interval": "30s",
        "repeat_interval": "30s",
    }
    contact = {"orgId": 1, "name": JOB, "receivers": [receiver]}
    return {"apiVersion": 1, "contactPoints": [contact], "policies": [policy]}


def rules(addresses: Addresses) -> dict[str, Any]:
    """Return the provisioning of every alert as a Grafana rule."""
    group = {"orgId": 1, "name": JOB, "folder": FOLDER, "interval": "30s"}
    return {"apiVersion": 1, "groups": [group | {"rules": [_rule(a, addresses) for a in ALERTS]}]}


def _rule(alert: Alert, addresses: Addresses) -> dict[str, Any]:
    queries = {"query": _empty_only_in_outages(alert)}
    if alert.pages:
        # Grafana's templates cannot query. They see those results whose labels the alert has too.
        queries |= {
            edge: f'max by ({SAME_LAYER}) (spatial_assets_coordinate_bound{{edge="{edge}"}})'
            for edge in EDGES
        }

    above_zero = {
        "type": "threshold",
        "expression": "query",
        "conditions": [{"evaluator": {"type": "gt", "params": [0]}}],
    }
    return {
        "uid": f"spatial-{alert.name}",
        "title": alert.name,
        "condition": "firing",
        "data": [
            *(
                _step(name, PROMETHEUS, {"expr": query, "instant": True, "range": False})
                for name, query in queries.items()
            ),
            _step("firing", _EXPRESSION, above_zero),
        ],
        "noDataState": "KeepLast" if alert.reads_exporter else "OK",
        # Not Alerting or Error, which would page the stewards whenever Prometheus is down.
        "execErrState": "KeepLast" if alert.reads_exporter else "Alerting",
        "for": f"{alert.minutes}m",
        "labels": alert.labels,
        "annotations": alert.annotations(addresses.runbook, _bound),
    }


def _empty_only_in_outages(alert: Alert) -> str:
    """Return the alert's query, made to give 0 while all is well, and no data only in an outage.

    Grafana keeps the last state while there is no data, so a restart of the exporter pages nobody
    twice.
    """
    if not alert.reads_exporter:
        return alert.query
    return f'{alert.query} or on (job, instance) 0 * (up{{job="{JOB}"}} == 1)'


def _step(name: str, source: dict[str, str], model: dict[str, Any]) -> dict[str, Any]:
    return {
        "refId": name,
        "datasourceUid": source["uid"],
        "relativeTimeRange": {"from": 600, "to": 0},
        "model": {"refId": name, "datasource": source, **model},
    }


def _bound(edge: str) -> str:
    """Return Grafana's template for printing one edge of the coordinate range."""
    return f'{{{{ printf "%.9g" $values.{edge}.Value }}}}'
