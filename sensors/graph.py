"""What the planner needs from Dagster: the lineage, and when users' own assets were built."""

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any

import dagster as dg

from sensors.lineage import Lineage

if TYPE_CHECKING:
    from dagster._core.definitions.assets.graph.asset_graph import AssetGraph


def lineage_of(graph: "AssetGraph", layers: Collection[str]) -> Lineage:
    """The layers, and every asset below them that a run can materialize without a partition."""
    keys = {dg.AssetKey(layer) for layer in layers if graph.has(dg.AssetKey(layer))}
    pending = list(keys)
    while pending:
        for child in graph.get(pending.pop()).child_keys - keys:
            keys.add(child)
            pending.append(child)
    parents = {
        name_of(key): sorted(map(name_of, graph.get(key).parent_keys & keys))
        for key in sorted(keys)
    }
    return Lineage(parents, frozenset(parents).difference(layers))


def name_of(key: dg.AssetKey) -> str:
    return key.to_user_string()


def key_of(name: str) -> dg.AssetKey:
    return dg.AssetKey.from_user_string(name)


def unlaunchable(graph: "AssetGraph", lineage: Lineage) -> set[str]:
    """Users' assets that are only declared, or that would need a partition chosen."""
    nodes: dict[str, Any] = {name: graph.get(key_of(name)) for name in lineage.foreign}
    return {
        name for name, node in nodes.items() if node.is_partitioned or not node.is_materializable
    }


def selection(graph: "AssetGraph", names: Iterable[str]) -> list[dg.AssetKey]:
    """With the other outputs of any multi-asset that cannot be run in part."""
    return sorted(
        {key for name in names for key in graph.get(key_of(name)).execution_set_asset_keys}
    )


def built_at(instance: dg.DagsterInstance, lineage: Lineage) -> dict[str, float]:
    records = instance.get_asset_records([*map(key_of, lineage.foreign)]) if lineage.foreign else ()
    entries = (record.asset_entry for record in records)
    return {
        name_of(e.asset_key): e.last_materialization.timestamp
        for e in entries
        if e.last_materialization
    }
