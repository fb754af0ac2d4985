"""Prometheus's configuration and rules."""

from typing import Any
from urllib.parse import urlsplit

from spatial_assets.reports.alerting.addresses import Addresses
from spatial_assets.reports.alerting.alerts import ALERTS, JOB, Alert

RULES_FILE = "rules.yml"


def configuration(addresses: Addresses) -> dict[str, Any]:
    """Return the content of `prometheus.yml`, which names the exporter, rules and Alertmanager."""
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
    """Return the content of Prometheus's rules file, with a rule for every alert."""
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
    """Return the alert's query, made to keep a firing alert firing while the exporter is down.

    A failed scrape ends every series, so a restart would resolve each alert and send it again.
    """
    if not alert.reads_exporter:
        return alert.query
    firing = f'ALERTS{{alertname="{alert.name}", alertstate="firing"}}'
    return (
        f"{alert.query}\n"
        f"or max without (alertname, alertstate, {', '.join(alert.labels)})"
        f" ({firing} and on (job, instance) up == 0)"
    )


def _bound(edge: str) -> str:
    """Return a template that looks up one edge of the coordinate range as the alert is sent.

    Coordinates cannot be labels, since there would be no limit to the number of their values.
    """
    series = f"spatial_assets_coordinate_bound{{instance=%q,layer=%q,edge='{edge}'}}"
    return (
        f'{{{{ with printf "{series}" $labels.instance $labels.layer | query }}}}'
        '{{ . | first | value | printf "%.9g" }}{{ else }}unknown{{ end }}'
    )
