"""A project's metrics: its ledger, with what the settings and the graph add."""

import threading
from collections import defaultdict

from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from spatial_assets.layers.source import SourceLayer
from spatial_assets.pipeline.project import Project
from spatial_assets.planner.lineage import Lineage
from spatial_assets.planner.states import State, frozen_assets
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.ledger.snapshot import LedgerSnapshot
from spatial_assets.resources.metrics.collector import Expectations, Scrape, Watched
from spatial_assets.resources.metrics.totals import Totals


class Exporter(Collector):
    """The Prometheus collector of a project's metrics."""

    def __init__(self, project: Project) -> None:
        self._project, self._totals = project, Totals()
        self._one_at_a_time = threading.Lock()

    def collect(self) -> list[Metric]:
        """Return all the metrics, from one consistent view of the ledger."""
        project = self._current()
        with self._one_at_a_time, project.ledger.read() as records:
            self._totals = self._totals.brought_up_to_date(records)
            ledger = records.snapshot(project.lineage.layers)
            return Scrape(records, ledger, _watched(project, ledger), self._totals).families()

    def _current(self) -> Project:
        """Return the project, which is replaced only if its configuration has changed."""
        try:
            current = self._project.current()
        except OSError as error:
            raise ConfigError(f"The project's file cannot be read: {error.strerror}.") from None
        # Opening a ledger anew would replace one that has vanished with an empty, healthy one.
        if current.config != self._project.config:
            self._project = current
        return self._project


def _watched(project: Project, ledger: LedgerSnapshot) -> dict[str, Watched]:
    radii, frozen = _blast_radii(project.lineage, ledger), frozen_assets(project.lineage, ledger)
    sources = project.source_layers
    blamed = {name: origin for origin in sorted(radii) for name in radii[origin]}
    return {
        name: Watched(
            source_group=project.group(name),
            answerable=project.group(name if name in radii else blamed.get(name, name)),
            frozen=name in frozen,
            contaminated=frozen.get(name) is State.CONTAMINATED,
            blast_radius=len(radii.get(name, ())),
            source=_expectations(sources[name]) if name in sources else None,
        )
        for name in project.config.layers
    }


def _blast_radii(lineage: Lineage, ledger: LedgerSnapshot) -> dict[str, set[str]]:
    """Return the frozen layers, grouped under each layer whose recall is their first cause.

    That layer need not be frozen itself: it may have rolled back while the layers below it await a
    rebuild.
    """
    radii: dict[str, set[str]] = defaultdict(set)
    for name, version in ledger.served.items():
        if not ledger.is_tainted(version):
            continue
        recalled = ledger.recalled.intersection([version.key, *version.ancestors])
        causes = {key.partition("@")[0] for key in recalled} & lineage.parents.keys() or {name}
        for origin in causes - lineage.below(causes):
            radii[origin] |= {name} | lineage.below([name])
    return dict(radii)


def _expectations(layer: SourceLayer) -> Expectations:
    return Expectations(
        failures_per_hour=layer.alerts.failures_per_hour,
        clean_for=layer.alerts.clean_for,
        expected_every=layer.overdue_after,
    )
