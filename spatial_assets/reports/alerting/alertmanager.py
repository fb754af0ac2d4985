"""Alertmanager's configuration: who is paged, who gets a ticket and who is only informed."""

from typing import Any

from spatial_assets.reports.alerting.addresses import Addresses
from spatial_assets.reports.alerting.alerts import ALERTS, PAGING, STEWARDSHIP, Severity

PAGE, TICKET, PLATFORM = "page", "ticket", "platform"


def configuration(addresses: Addresses) -> dict[str, Any]:
    """Return the content of `alertmanager.yml`: the routes, inhibitions and receivers."""
    stewardship = f'team="{STEWARDSHIP}"'
    paging = [stewardship, f'severity=~"{"|".join(PAGING)}"']
    return {
        "route": {
            "receiver": PLATFORM,
            "group_by": ["alertname"],
            "group_wait": "30s",  # lets the layers of one bad export arrive together
            "group_interval": "5m",
            "repeat_interval": "24h",
            "routes": [
                {
                    "matchers": paging,
                    "receiver": PAGE,
                    "group_by": ["source_group"],
                    "continue": True,
                },
                {"matchers": paging, "receiver": PLATFORM, "group_by": ["source_group"]},
                {
                    "matchers": [stewardship, f'severity="{Severity.TICKET}"'],
                    "receiver": TICKET,
                    "group_by": ["layer"],
                },
            ],
        },
        "inhibit_rules": _inhibitions(),
        "receivers": [_receiver(name, addresses) for name in (PAGE, TICKET, PLATFORM)],
    }


def _inhibitions() -> list[dict[str, Any]]:
    """Return the rules by which a graver paging alert holds back the lesser ones of its layer.

    One bad delivery trips a new alert every five minutes, and each would notify again.

    The rules hold within a layer only. A silenced alert still inhibits, so across a source group
    the silence for one layer's backfill would hide trouble in the others.
    """
    pages = [alert for alert in ALERTS if alert.pages]
    return [
        {
            "source_matchers": [f'alertname=~"{"|".join(a.name for a in pages[:rank])}"'],
            "target_matchers": [f'alertname="{alert.name}"'],
            "equal": ["source_group", "layer"],
        }
        for rank, alert in enumerate(pages)
        if alert.minutes
    ]


def _receiver(name: str, addresses: Addresses) -> dict[str, Any]:
    webhook: dict[str, Any] = {"url": f"{addresses.webhook}/{name}", "send_resolved": True}
    if addresses.token_file:
        webhook["http_config"] = {"authorization": {"credentials_file": addresses.token_file}}
    return {"name": name, "webhook_configs": [webhook]}
