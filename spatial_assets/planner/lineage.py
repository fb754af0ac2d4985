"""The asset graph at and below the layers, as plain names."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import TopologicalSorter


@dataclass(frozen=True)
class Lineage:
    parents: Mapping[str, Sequence[str]]
    sources: Collection[str] = frozenset()
    own: Collection[str] = frozenset()
    """A user's own assets. The rest are layers."""
    unlaunchable: Collection[str] = frozenset()
    """Those of them that are only declared, or would need a partition chosen."""
    checks: Mapping[str, str] = field(default_factory=dict)
    """A user's own blocking checks, each with the asset that it guards."""
    partial: Collection[str] = frozenset()
    """The layers that are built from as many of their parents as have been published."""
    deps: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """What a layer only comes after. Unlike a parent, its recall does not freeze the layer."""
    reference_layers: Mapping[str, Mapping[str, bool]] = field(default_factory=dict)
    """The layers that its rules name, each with whether it cannot pass without that. They go
    first, but are no part of Dagster's graph, and nothing follows from their change."""
    undefined: Collection[str] = frozenset()
    """Keys that only `deps` names: another code location's assets, or typos."""
    upstream: Collection[str] = frozenset()
    """The user's own assets that lie below no layer, but above one's `deps`."""

    @cached_property
    def layers(self) -> list[str]:
        return [name for name in self.parents if name not in self.own]

    @cached_property
    def order(self) -> list[str]:
        return list(TopologicalSorter(self._with_reference_layers).static_order())

    @cached_property
    def before(self) -> dict[str, list[str]]:
        """What each comes directly after."""
        return {name: [*each, *self.deps.get(name, ())] for name, each in self.parents.items()}

    def reference_layers_of(self, name: str) -> list[str]:
        return [other for other in self.reference_layers.get(name, ()) if other in self.parents]

    @cached_property
    def _with_reference_layers(self) -> dict[str, list[str]]:
        return {
            name: [*each, *self.reference_layers_of(name)] for name, each in self.before.items()
        }

    def earlier(self, names: Iterable[str]) -> set[str]:
        return _reached(names, self._with_reference_layers)

    def later(self, names: Collection[str]) -> set[str]:
        found: set[str] = set()
        for name in self.order if names else ():
            if any(each in names or each in found for each in self.before[name]):
                found.add(name)
        return found

    @cached_property
    def children(self) -> dict[str, list[str]]:
        children: dict[str, list[str]] = {name: [] for name in self.parents}
        for name, parents in self.parents.items():
            for parent in dict.fromkeys(parents):
                children[parent].append(name)
        return children

    def below(self, names: Iterable[str]) -> set[str]:
        """All descendants, at any depth."""
        return _reached(names, self.children)

    def above(self, names: Iterable[str]) -> set[str]:
        return _reached(names, self.parents)

    def up_to(self, name: str) -> "Lineage":
        """A layer, its judges and their ancestors: all that its state depends on."""
        ends = [name, *self.reference_layers_of(name)]
        parents = {n: self.parents[n] for n in (*ends, *self.above(ends))}
        reference_layers = {name: self.reference_layers.get(name, {})}
        return Lineage(
            parents, self.sources, partial=self.partial, reference_layers=reference_layers
        )

    def components(self, names: Collection[str]) -> list[set[str]]:
        """The groups of these names that hang together."""
        links = {n: [m for m in self.before[n] if m in names] for n in names}
        for name, earlier in [(name, [*each]) for name, each in links.items()]:
            for each in earlier:
                links[each].append(name)
        found: list[set[str]] = []
        left = set(names)
        for name in self.order:
            if name in left:
                found.append({name} | _reached([name], links))
                left -= found[-1]
        return found


def _reached(starts: Iterable[str], links: Mapping[str, Sequence[str]]) -> set[str]:
    reached: set[str] = set()
    pending = list(starts)
    while pending:
        fresh = set(links[pending.pop()]) - reached
        reached |= fresh
        pending += fresh
    return reached
