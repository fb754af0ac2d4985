"""Prometheus's configuration and rules."""

from typing import Any
from urllib.parse import urlsplit

from spatial_assets.reports.alerting.addresses import Addresses
from spatial_assets.reports.alerting.alerts import ALERTS, JOB, Alert

RULES_FILE = "rules.yml"


def configuration(addresses: Addresses) -> dict[str, Any]:
    exporter, alertmanager = urlsplit(addresses.exporter), urlsplit(addresses.alertmanager)
    return {
        "global": {"scrape_interval": "15s", "evaluation_interval": "15s"},
        "rule_files": [RULES_FILE],
        "alerting": {
            "alertmanagers": [
                {
                    "scheme": alertmanager.scheme,
                    "path_prefix": alertmanager.path or "/",
                    "static_configs": [{"targets": [alertmanager.netloc]}],
                }
            ]
        },
        "scrape_configs": [
            {
                "job_name": JOB,
                "scheme": exporter.scheme,
                "metrics_path": exporter.path or "/metrics",
                "static_configs": [{"targets": [exporter.netloc]}],
            }
        ],
    }


def rules(addresses: Addresses) -> dict[str, Any]:
    written = [
        {
            "alert": alert.name,
            "expr": _held_through_outages(alert),
            "for": f"{alert.minutes}m",
            "labels": alert.labels,
            "annotations": alert.annotations(addresses.runbook, _bound),
        }
        for alert in ALERTS
    ]
    return {"groups": [{"name": JOB, "rules": written}]}


def _held_through_outages(alert: Alert) -> str:
    """A failed scrape ends every series. A restart would resolve each alert and send it again."""
    if not alert.reads_exporter:
        return alert.query
    firing = f'ALERTS{{alertname="{alert.name}", alertstate="firing"}}'
    return (
        f"{alert.query}\n"
        f"or max without (alertname, alertstate, {', '.join(alert.labels)})"
        f" ({firing} and on (job, instance) up == 0)"
    )


def _bound(edge: str) -> str:
    """Looked up as the alert is sent. As labels, coordinates would have no bound."""
    series = f"spatial_assets_coordinate_bound{{instance=%q,layer=%q,edge='{edge}'}}"
    return (
        f'{{{{ with printf "{series}" $labels.instance $labels.layer | query }}}}'
        '{{ . | first | value | printf "%.9g" }}{{ else }}unknown{{ end }}'
    )
