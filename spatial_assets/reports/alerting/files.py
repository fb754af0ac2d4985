"""The files that `spatial-assets alerts` writes."""

import json
from pathlib import Path
from typing import Any

import yaml

from spatial_assets.reports.alerting import alertmanager, grafana, prometheus
from spatial_assets.reports.alerting.addresses import Addresses
from spatial_assets.reports.alerting.alerts import JOB
from spatial_assets.reports.alerting.dashboard import dashboard
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.storage.store import storage_failures

_HEADER = "# Written by `spatial-assets alerts`.\n"


class _Dumper(yaml.SafeDumper):
    """Writes YAML for people to read and edit: with no anchors, and a query's lines as they are."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def monitoring_files(addresses: Addresses) -> dict[str, str]:
    """Return the text of each monitoring file, by its path within the folder."""
    documents = {
        "prometheus.yml": prometheus.configuration(addresses),
        prometheus.RULES_FILE: prometheus.rules(addresses),
        "alertmanager.yml": alertmanager.configuration(addresses),
        f"grafana/alerting/{JOB}.yml": grafana.rules(addresses),
        "grafana/alerting/routing.yml": grafana.routing(addresses),
        f"grafana/datasources/{JOB}.yml": grafana.data_sources(addresses),
        f"grafana/dashboards/{JOB}.yml": grafana.dashboard_provider(),
    }
    return {
        path: _HEADER + yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=100)
        for path, document in documents.items()
    } | {f"grafana/dashboards/{JOB}/{JOB}.json": json.dumps(dashboard(), indent=2) + "\n"}


def write_files(folder: Path, addresses: Addresses, *, replace: bool) -> list[Path]:
    """Write the monitoring files into the folder, and return their paths.

    Raises:
        ConfigError: An existing file would change, and `replace` is false. Nothing is written.
    """
    files = {folder / path: text.encode() for path, text in monitoring_files(addresses).items()}
    with storage_failures(folder):
        differing = [str(p) for p, text in files.items() if p.exists() and p.read_bytes() != text]
        if differing and not replace:
            raise ConfigError(
                f"Nothing was written, because it would change {', '.join(differing)}. "
                "Give another folder, or --force."
            )
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text)
    return [*files]
