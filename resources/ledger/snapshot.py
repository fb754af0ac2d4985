"""The ledger's latest word on each layer, read at one moment."""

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
    """Each mapping is by layer. Nothing here grows with the number of deliveries."""

    served: Mapping[str, Version] = field(default_factory=dict)
    published: Mapping[str, Publication] = field(default_factory=dict)
    arrived: Mapping[str, Arrival] = field(default_factory=dict)
    validated: Mapping[str, ValidationRecord] = field(default_factory=dict)
    """Of deliveries and builds, not audits."""
    decided: Mapping[str, Decision] = field(default_factory=dict)
    amended: Mapping[str, Decision] = field(default_factory=dict)
    """The latest accept or repair."""
    newest_good: Mapping[str, Version] = field(default_factory=dict)
    """The newest version that is kept whole and not recalled, for layers that ever had a recall."""
    progress: Mapping[str, Progress] = field(default_factory=dict)
    recalls: Sequence[Decision] = ()
    """Those of any layer that have not been undone, newest first."""
    incidents: Sequence[Incident] = ()
    """The open ones."""

    @cached_property
    def recalled(self) -> frozenset[str]:
        """Every recalled `layer@version`."""
        return frozenset(f"{recall.layer}@{recall.subject}" for recall in self.recalls)

    @property
    def pins(self) -> dict[str, str]:
        """The grids that these layers were last judged with."""
        judged = sorted(self.validated.values(), key=lambda record: record.id)
        return {k: v for each in judged for k, v in (each.settings or {}).get("grids", {}).items()}

    def is_tainted(self, version: Version) -> bool:
        """Whether it was recalled, or descends from a version that was."""
        return version.key in self.recalled or not self.recalled.isdisjoint(version.ancestors)

    def last_decision_id(self, layer: str) -> int:
        return self.decided[layer].id if layer in self.decided else 0

    def state_stamp(self, layer: str) -> str:
        """Changes with each arrival, decision and publication."""
        latest = (table.get(layer) for table in (self.arrived, self.decided, self.published))
        return "/".join(str(row.id if row else 0) for row in latest)

    def rests_on(self, layer: str) -> dict[str, str]:
        """The layers that its rejection rests on, each with its stage now."""
        record = self.validated.get(layer)
        return {
            name: self.state_stamp(name) for name in (record.rests_on if record else None) or {}
        }

    def incident(self, layer: str, kind: IncidentKind) -> Incident | None:
        return self._incidents.get((layer, kind))

    @cached_property
    def _incidents(self) -> dict[tuple[str, str], Incident]:
        return {(incident.layer, incident.kind): incident for incident in self.incidents}
