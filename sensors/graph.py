"""Translate between the planner's plain names and Dagster's asset graph."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import dagster as dg

from spatial_assets.planner.lineage import Lineage
from spatial_assets.planner.selection import Run

if TYPE_CHECKING:
    from dagster._core.definitions.assets.graph.asset_graph import AssetGraph

# These tags on a layer's op identify the layer even if a user has changed its asset key.
PROJECT_TAG, LAYER_TAG = "spatial-assets/project", "spatial-assets/layer"
STATUS = "status"
"""The name of the check that gives a layer's state."""
# Dagster makes up an asset for a dependency that nothing defines.
_MADE_UP = "dagster/auto_created_stub_asset"

Key = dg.AssetKey | dg.AssetCheckKey


def project_tag(prefix: Iterable[str]) -> str:
    """Return the value of `PROJECT_TAG` for the project that has this key prefix."""
    return "/" + "/".join(prefix)


def whole_graph(context: dg.AssetExecutionContext) -> "AssetGraph":
    """Return the asset graph of all the definitions. A job's own lacks the unselected checks."""
    graph = context.job_def.asset_layer.asset_graph
    while graph.source_asset_graph is not graph:
        graph = graph.source_asset_graph
    return graph


@dataclass(frozen=True)
class ProjectGraph:
    """Dagster's asset graph, with the names by which the planner knows its assets and checks.

    This project's layers go by their names, all other assets by their keys, and a check by
    `asset:check`.
    """

    assets: "AssetGraph"
    prefix: tuple[str, ...]

    @cached_property
    def _layers(self) -> dict[str, dg.AssetsDefinition]:
        nodes = (each for each in self.assets.assets_defs if each.is_executable)
        return {
            each.node_def.tags[LAYER_TAG]: each
            for each in nodes
            if each.node_def.tags.get(PROJECT_TAG) == project_tag(self.prefix) and each.keys
        }

    @cached_property
    def keys(self) -> dict[str, dg.AssetKey]:
        """The asset key of each layer that Dagster has loaded."""
        return {name: definition.key for name, definition in self._layers.items()}

    @cached_property
    def _names(self) -> dict[dg.AssetKey, str]:
        return {key: name for name, key in self.keys.items()}

    @cached_property
    def steps(self) -> dict[str, str]:
        """The name of each layer, by the key of its Dagster step."""
        return {definition.node_def.name: name for name, definition in self._layers.items()}

    def name_of(self, key: Key) -> str:
        """Return the planner's name for an asset or a check.

        Another asset whose key reads the same as a layer's name gets a leading slash.
        """
        if isinstance(key, dg.AssetCheckKey):
            return f"{self.name_of(key.asset_key)}:{key.name}"
        if key in self._names:
            return self._names[key]
        # Beside the layer geo/stations, a user may have an asset called stations.
        name = key.to_user_string()
        return f"/{name}" if name in self.keys else name

    def key_of(self, name: str) -> dg.AssetKey:
        """Return the key of the asset that the planner knows by this name."""
        return self.keys.get(name) or dg.AssetKey.from_user_string(name.removeprefix("/"))

    def checks_of(self, layer: str) -> Collection[dg.AssetCheckKey]:
        """Return the keys of the checks that a layer's step reports, without the user's own."""
        return self._layers[layer].check_keys

    def check_key_of(self, name: str) -> dg.AssetCheckKey:
        """Return the key of the check that the planner knows as `asset:check`."""
        asset, _, check = name.rpartition(":")
        return dg.AssetCheckKey(self.key_of(asset), check)

    def lineage(self, layers: Lineage) -> Lineage:
        """Return the layers' lineage, with the user's own assets and blocking checks added.

        The assets added are those below the layers, and those above the layers' `deps`. A layer
        that Dagster has not loaded is left out, and so are the layers below it.
        """
        absent = layers.parents.keys() - self.keys.keys()
        absent |= layers.below(absent)
        parents = {name: inputs for name, inputs in layers.parents.items() if name not in absent}

        keys = [self.keys[name] for name in parents]
        below = self._others(keys, lambda key: self.assets.get(key).child_keys)
        above = self._others(keys, lambda key: self.assets.get(key).parent_keys) - below
        nodes = {self.name_of(key): self.assets.get(key) for key in sorted(below | above)}
        known = {*parents, *nodes}

        def parents_of(name: str) -> set[str]:
            return known.intersection(
                map(self.name_of, self.assets.get(self.key_of(name)).parent_keys)
            )

        lineage = replace(
            layers,
            parents=parents | {name: sorted(parents_of(name)) for name in nodes},
            deps={name: sorted(parents_of(name) - {*parents[name]}) for name in parents},
            own={*nodes},
            undefined={n for n, node in nodes.items() if node.metadata.get(_MADE_UP)},
            upstream={*map(self.name_of, above)},
            unlaunchable={
                n for n, node in nodes.items() if node.is_partitioned or not node.is_materializable
            },
        )
        return self.with_own_checks(lineage)

    def _others(
        self, starts: Iterable[dg.AssetKey], links: Callable[[dg.AssetKey], Collection[dg.AssetKey]]
    ) -> set[dg.AssetKey]:
        """Return the assets that `links` reach from `starts`, stopping at the project's layers."""
        found: set[dg.AssetKey] = set()
        pending = [*starts]
        while pending:
            fresh = [k for k in links(pending.pop()) if k not in found and k not in self._names]
            found.update(fresh)
            pending += fresh
        return found

    def with_own_checks(self, lineage: Lineage) -> Lineage:
        """Return the lineage with the user's own blocking checks on its launchable assets."""
        checks = {
            self.name_of(check): name
            for name in lineage.parents
            if name not in lineage.unlaunchable and (name in self.keys or name in lineage.own)
            for check in sorted(self.assets.get(self.key_of(name)).check_keys)
            if LAYER_TAG not in self.assets.assets_def_for_key(check).node_def.tags
            and self.assets.get_check_spec(check).blocking
        }
        return replace(lineage, checks=checks)

    def selection(
        self, lineage: Lineage, run: Run
    ) -> tuple[list[dg.AssetKey], list[dg.AssetCheckKey]]:
        """Return the asset keys and the check keys that a run must select.

        They include the assets' checks, and the other outputs of any step that cannot be run in
        part. A frozen layer's `status` is left out, as the UI blanks a check while it runs.

        A batch leaves out the layers' built-in checks, which their steps report all the same.
        Dagster records three events for a selected check, and one event for any other check.
        """
        keys: set[Key] = set()
        for name in run.names:
            key = self.check_key_of(name) if name in lineage.checks else self.key_of(name)
            keys |= self.assets.get_execution_set_asset_and_check_keys(key)
        assets = {key for key in keys if isinstance(key, dg.AssetKey)}
        checks = {key for key in keys if isinstance(key, dg.AssetCheckKey)}
        checks |= self.assets.get_check_keys_for_assets(assets)
        checks -= {dg.AssetCheckKey(self.keys[name], STATUS) for name in run.frozen}
        if run.batch:
            checks -= {key for name in self.keys.keys() & run.names for key in self.checks_of(name)}
        return sorted(assets), sorted(checks)
