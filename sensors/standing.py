"""Each layer's state, computed from the ledger and the graph and never stored."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from resources.digests import digest
from resources.ledger.books import Books
from resources.ledger.tables import Incident, IncidentKind
from sensors.lineage import Lineage


class State(StrEnum):
    OK = "ok"
    NEVER_BUILT = "never_built"
    STALE = "stale"
    REJECTED = "rejected"
    RECALLED = "recalled"
    CONTAMINATED = "contaminated"
    AT_RISK = "at_risk"


@dataclass(frozen=True)
class Standing:
    lineage: Lineage
    books: Books
    recipe: Callable[[str], str]
    """A digest of a layer's settings."""
    built_at: Mapping[str, float] = field(default_factory=dict)
    """When each of a user's own assets was last materialized, if that was asked."""

    @cached_property
    def frozen(self) -> dict[str, State]:
        """The blast radius of every recall together."""
        books = self.books
        bad = {
            name: State.RECALLED if version.key in books.recalled else State.CONTAMINATED
            for name, version in books.served.items()
            if name in self.lineage.parents and books.is_tainted(version)
        }
        # A user's asset records no input versions, so it is judged by when it was built.
        since = {
            name: books.published[name].published_at.timestamp() for name in bad if self.built_at
        }
        for name in self.lineage.order if since else ():
            inputs = [since[parent] for parent in self.lineage.parents[name] if parent in since]
            if inputs and self.built_at.get(name, 0) > min(inputs):
                bad[name], since[name] = State.CONTAMINATED, self.built_at[name]
        return dict.fromkeys(self.lineage.below(bad), State.AT_RISK) | bad

    def inputs(self, layer: str) -> dict[str, str | None]:
        served = self.books.served
        return {p: served[p].version if p in served else None for p in self.lineage.parents[layer]}

    def terms(self, layer: str) -> str:
        """Changes whenever a refresh could end differently, a new delivery aside."""
        return digest(self.recipe(layer), self.books.decided.get(layer), self.inputs(layer))

    def is_due(self, layer: str) -> bool:
        progress = self.books.progress.get(layer)
        return progress is None or progress.terms != self.terms(layer)

    def is_usable(self, name: str) -> bool:
        """Whether something may be built from it as it stands."""
        return name not in self.frozen and (
            name in self.books.served or name in self.lineage.foreign
        )

    @cached_property
    def _troubles(self) -> dict[tuple[str, str], Incident]:
        return {(incident.layer, incident.kind): incident for incident in self.books.incidents}

    def incident(self, layer: str, kind: IncidentKind) -> Incident | None:
        return self._troubles.get((layer, kind))

    @cached_property
    def _behind(self) -> set[str]:
        due = [
            n
            for n in self.lineage.layers
            if self.is_due(n) or self.incident(n, IncidentKind.FAILURE)
        ]
        return set(due)

    def state(self, layer: str) -> State:
        if layer in self.frozen:
            return self.frozen[layer]
        if self.incident(layer, IncidentKind.REJECTION):
            return State.REJECTED
        if layer not in self.books.served:
            return State.NEVER_BUILT
        return State.STALE if layer in self._behind else State.OK
