"""What the planner is told of the world outside the ledger."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from spatial_assets.resources.sources.base import SourceStamp


@dataclass(frozen=True)
class Evaluation:
    passed: bool
    at: float
    crashed: bool = False
    """Its step failed and gave no verdict, so another try may pass."""


@dataclass(frozen=True)
class DagsterHistory:
    """Of the user's own assets and blocking checks: the latest materialization or evaluation."""

    built_at: Mapping[str, float] = field(default_factory=dict)
    evaluations: Mapping[str, Evaluation] = field(default_factory=dict)


@dataclass(frozen=True)
class Outputs:
    """What stands in the store, and in the other places that a layer is exported to."""

    exports: Mapping[str, str | None]
    """The stamp of each export that the layer is to have."""
    receipt: str | None = None
    archived: bool = True
    """Whether the archive seems to have the published version."""
    settings_stamps: Mapping[str, str] = field(default_factory=dict)
    """For each export that has settings of its own, a digest of those and the pinned grids."""
    catalogued: bool = True


@dataclass(frozen=True, kw_only=True)
class Observations:
    """A layer that a mapping leaves out was not looked at, and is taken to be as recorded."""

    sources: Mapping[str, SourceStamp] = field(default_factory=dict)
    outputs: Mapping[str, Outputs] = field(default_factory=dict)
    dagster: DagsterHistory | None = None
    """None if the user's own definitions are not at hand."""
    asked: Collection[str] = frozenset()
    """What someone has just asked for. That is worth a try even where nothing shows a change."""
