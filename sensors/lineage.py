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

    @cached_property
    def layers(self) -> list[str]:
        return [name for name in self.parents if name not in self.own]

    @cached_property
    def order(self) -> list[str]:
        """Parents before children."""
        return list(TopologicalSorter(self.parents).static_order())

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
        """A layer and its ancestors: all that its state depends on."""
        parents = {n: self.parents[n] for n in (name, *self.above([name]))}
        return Lineage(parents, self.sources, partial=self.partial)

    def components(self, names: Collection[str]) -> list[set[str]]:
        """The groups of these names that hang together."""
        links = {n: [m for m in (*self.parents[n], *self.children[n]) if m in names] for n in names}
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
