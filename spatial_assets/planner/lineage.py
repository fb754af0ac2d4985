"""The asset graph around the layers, with plain names in place of Dagster's keys."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import TopologicalSorter

# In a project with more sources, the neighbours are the sources that stand nearest in layers.yaml.
MOST_NEIGHBOURS = 32


@dataclass(frozen=True)
class Lineage:
    """The dependencies between the layers, the user's own assets and the user's blocking checks."""

    parents: Mapping[str, Sequence[str]]
    """The assets that each asset is built from. Every asset in the graph has an entry."""
    sources: Collection[str] = frozenset()
    """The layers that take deliveries, as opposed to being built from other layers."""
    retired: Collection[str] = frozenset()
    """The sources that keep their last version, and take no more deliveries."""
    own: Collection[str] = frozenset()
    """The user's own Dagster assets. All other assets in `parents` are layers."""
    unlaunchable: Collection[str] = frozenset()
    """The user's own assets that are only declared, or would need a partition chosen."""
    checks: Mapping[str, str] = field(default_factory=dict)
    """The user's own blocking checks, each with the asset that it guards."""
    partial: Collection[str] = frozenset()
    """The layers that are built from as many of their parents as have been published."""
    deps: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The assets that each layer only comes after, without being built from them.

    Unlike the recall of a parent, the recall of such an asset does not freeze the layer.
    """
    reference_layers: Mapping[str, Mapping[str, bool]] = field(default_factory=dict)
    """For each layer, the layers that its rules name, each with whether it is needed to pass.

    Reference layers go first, but are no part of Dagster's graph. When a reference layer changes, a
    layer is validated again only if its latest findings rest on that reference layer.
    """
    undefined: Collection[str] = frozenset()
    """The asset keys that only `deps` names: another code location's assets, or typos."""
    upstream: Collection[str] = frozenset()
    """The user's own assets that lie below no layer, but at or above a layer's `deps`."""

    @cached_property
    def layers(self) -> list[str]:
        """The names of the layers, without the user's own assets."""
        return [name for name in self.parents if name not in self.own]

    @cached_property
    def order(self) -> list[str]:
        """All assets, ordered so that each follows its parents, `deps` and reference layers."""
        return list(TopologicalSorter(self._with_reference_layers).static_order())

    @cached_property
    def direct_predecessors(self) -> dict[str, list[str]]:
        """The assets that each asset comes directly after: its parents and its `deps`."""
        return {name: [*each, *self.deps.get(name, ())] for name, each in self.parents.items()}

    def reference_layers_of(self, name: str) -> list[str]:
        """Return those of a layer's reference layers that are in this graph."""
        return [other for other in self.reference_layers.get(name, ()) if other in self.parents]

    @cached_property
    def _with_reference_layers(self) -> dict[str, list[str]]:
        return {
            name: [*each, *self.reference_layers_of(name)]
            for name, each in self.direct_predecessors.items()
        }

    def predecessors(self, names: Iterable[str]) -> set[str]:
        """Return all assets that precede these, through parents, `deps` or reference layers."""
        return _reached(names, self._with_reference_layers)

    def successors(self, names: Collection[str]) -> set[str]:
        """Return all assets that follow these, through parents or `deps`, at any depth."""
        found: set[str] = set()
        for name in self.order if names else ():
            if any(each in names or each in found for each in self.direct_predecessors[name]):
                found.add(name)
        return found

    @cached_property
    def children(self) -> dict[str, list[str]]:
        """The assets that are built directly from each asset."""
        children: dict[str, list[str]] = {name: [] for name in self.parents}
        for name, parents in self.parents.items():
            for parent in dict.fromkeys(parents):
                children[parent].append(name)
        return children

    def below(self, names: Iterable[str]) -> set[str]:
        """Return all descendants of these assets, at any depth. `deps` do not count."""
        return _reached(names, self.children)

    def above(self, names: Iterable[str]) -> set[str]:
        """Return all ancestors of these assets, at any depth. `deps` do not count."""
        return _reached(names, self.parents)

    @cached_property
    def _sources_in_order(self) -> list[str]:
        return [name for name in self.parents if name in self.sources]

    def neighbours_of(self, source: str) -> list[str]:
        """Return the other sources that a first delivery is compared with, the nearest first."""
        names = self._sources_in_order
        at = names.index(source)
        within_reach = range(len(names))[max(at - MOST_NEIGHBOURS, 0) : at + MOST_NEIGHBOURS + 1]
        nearest = sorted(within_reach, key=lambda number: abs(number - at))
        return [names[number] for number in nearest[1 : MOST_NEIGHBOURS + 1]]

    def up_to(self, name: str) -> "Lineage":
        """Return the graph of a layer, its reference layers and the ancestors of both.

        These are all the layers that the layer's state depends on.
        """
        ends = [name, *self.reference_layers_of(name)]
        parents = {n: self.parents[n] for n in (*ends, *self.above(ends))}
        reference_layers = {name: self.reference_layers.get(name, {})}
        return Lineage(
            parents,
            self.sources,
            self.retired,
            partial=self.partial,
            reference_layers=reference_layers,
        )

    def components(self, names: Collection[str]) -> list[set[str]]:
        """Split these assets into groups that are connected through parents or `deps`."""
        links = {n: [m for m in self.direct_predecessors[n] if m in names] for n in names}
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
    """Return the names that can be reached from `starts` by following one or more links."""
    reached: set[str] = set()
    pending = list(starts)
    while pending:
        fresh = set(links[pending.pop()]) - reached
        reached |= fresh
        pending += fresh
    return reached
