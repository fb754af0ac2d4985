"""Where the monitoring tools find each other."""

from dataclasses import dataclass

from spatial_assets.reports.alerting import EXPORTER_HOST, EXPORTER_PORT


@dataclass(frozen=True, kw_only=True)
class Addresses:
    runbook: str = "docs/runbook.md"
    exporter: str = f"http://{EXPORTER_HOST}:{EXPORTER_PORT}"
    prometheus: str = "http://127.0.0.1:9090"
    alertmanager: str = "http://127.0.0.1:9093"
    webhook: str = "http://127.0.0.1:5001"
    """Notifications go to /page, /ticket and /platform below it."""
    token_file: str | None = None
    """Holds the webhook's bearer token. Alertmanager reads it, so it is in no configuration."""
