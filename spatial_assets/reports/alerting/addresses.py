"""Where the monitoring tools find each other."""

from dataclasses import dataclass

from spatial_assets.reports.alerting import EXPORTER_HOST, EXPORTER_PORT


@dataclass(frozen=True, kw_only=True)
class Addresses:
    """The addresses of the runbook, the exporter, Prometheus, Alertmanager and the webhook."""

    runbook: str = "docs/runbook.md"
    exporter: str = f"http://{EXPORTER_HOST}:{EXPORTER_PORT}"
    prometheus: str = "http://127.0.0.1:9090"
    alertmanager: str = "http://127.0.0.1:9093"
    webhook: str = "http://127.0.0.1:5001"
    """The base URL for notifications, which go to /page, /ticket and /platform below it."""
    token_file: str | None = None
    """The file with the webhook's bearer token.

    Alertmanager reads the file itself, so the token is in no configuration.
    """
