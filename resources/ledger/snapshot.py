"""The ledger's latest entries for each layer, read at one moment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from spatial_assets.resources.ledger.tables import (
    Arrival,
    Decision,
    Incident,
    IncidentKind,
    Progress,
    Publication,
    ValidationRecord,
    Version,
)


@dataclass(frozen=True, kw_only=True)
class LedgerSnapshot:
    """The ledger's latest entries at one moment. Each mapping is keyed by the layer's name.

    Nothing here grows with the number of deliveries.
    """

    served: Mapping[str, Version] = field(default_factory=dict)
    """The version that readers get, which is the one that the latest publication names."""
    published: Mapping[str, Publication] = field(default_factory=dict)
    arrived: Mapping[str, Arrival] = field(default_factory=dict)
    validated: Mapping[str, ValidationRecord] = field(default_factory=dict)
    """The latest validation of a delivery or build. Audits are left out."""
    decided: Mapping[str, Decision] = field(default_factory=dict)
    amended: Mapping[str, Decision] = field(default_factory=dict)
    """The latest accept or repair."""
    newest_good: Mapping[str, Version] = field(default_factory=dict)
    """The newest version that is kept whole and not recalled, for layers that ever had a recall."""
    progress: Mapping[str, Progress] = field(default_factory=dict)
    recalls: Sequence[Decision] = ()
    """The recalls of all layers that have not been undone, newest first."""
    incidents: Sequence[Incident] = ()
    """The open incidents, oldest first."""

    @cached_property
    def recalled(self) -> frozenset[str]:
        """Every recalled `layer@version`."""
        return frozenset(f"{recall.layer}@{recall.subject}" for recall in self.recalls)

    @property
    def pins(self) -> dict[str, str]:
        """The hashes of the grids that these layers were last validated with, by grid name."""
        pins: dict[str, str] = {}
        for record in sorted(self.validated.values(), key=lambda record: record.id):
            pins |= (record.settings or {}).get("grids", {})
        return pins

    def is_tainted(self, version: Version) -> bool:
        """Whether the version was recalled, or descends from a version that was."""
        return version.key in self.recalled or not self.recalled.isdisjoint(version.ancestors)

    def last_decision_id(self, layer: str) -> int:
        """Return the id of the layer's latest decision, or 0 if it has none."""
        return self.decided[layer].id if layer in self.decided else 0

    def state_stamp(self, layer: str) -> str:
        """Return a stamp that changes with each arrival, decision and publication of the layer."""
        latest = (table.get(layer) for table in (self.arrived, self.decided, self.published))
        return "/".join(str(row.id if row else 0) for row in latest)

    def rests_on(self, layer: str) -> dict[str, str]:
        """Return the layers that this layer's rejection rests on, with their present stamps."""
        record = self.validated.get(layer)
        return {
            name: self.state_stamp(name) for name in (record.rests_on if record else None) or {}
        }

    def incident(self, layer: str, kind: IncidentKind) -> Incident | None:
        """Return the layer's open incident of this kind, if it has one."""
        return self._incidents.get((layer, kind))

    @cached_property
    def _incidents(self) -> dict[tuple[str, str], Incident]:
        return {(incident.layer, incident.kind): incident for incident in self.incidents}
