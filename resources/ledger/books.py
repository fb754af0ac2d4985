"""The ledger's latest word on each layer, read at one moment."""

from dataclasses import dataclass

from resources.ledger.tables import Arrival, Incident, Judgement, Progress, Publication, Version


@dataclass(frozen=True)
class Books:
    served: dict[str, Version]
    published: dict[str, Publication]
    arrived: dict[str, Arrival]
    judged: dict[str, Judgement]
    """Of deliveries and builds, not audits."""
    decided: dict[str, int]
    """The id of the latest decision."""
    progress: dict[str, Progress]
    recalled: frozenset[str]
    """Every recalled `layer@version`."""
    incidents: list[Incident]
    """The open ones."""

    def is_tainted(self, version: Version) -> bool:
        """Whether it was recalled, or descends from a version that was."""
        return version.key in self.recalled or not self.recalled.isdisjoint(version.ancestors)
