"""What the planner is told of the world outside the ledger."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from spatial_assets.resources.sources.base import SourceStamp


@dataclass(frozen=True)
class Evaluation:
    """The outcome of one run of a blocking check of the user's own."""

    passed: bool
    at: float
    """When the check ran, in seconds since the epoch."""
    crashed: bool = False
    """Whether the check's step failed and gave no result, so that another try may pass."""


@dataclass(frozen=True)
class DagsterHistory:
    """What Dagster knows of the user's own assets and blocking checks."""

    built_at: Mapping[str, float] = field(default_factory=dict)
    """When each asset was last materialized, in seconds since the epoch."""
    evaluations: Mapping[str, Evaluation] = field(default_factory=dict)
    """The latest evaluation of each check."""


@dataclass(frozen=True)
class Outputs:
    """What stands in the store for one layer, and in the other places that it is exported to."""

    exports: Mapping[str, str | None]
    """The stamp of each export that the layer is to have, by target.

    None means that the export holds nothing, or could not be reached.
    """
    receipt: str | None = None
    """The stamp of the layer's receipt in the store."""
    archived: bool = True
    """Whether the archive seems to have the published version."""
    settings_stamps: Mapping[str, str] = field(default_factory=dict)
    """For each export that has settings of its own, a digest of those and the pinned grids."""
    catalogued: bool = True
    """Whether the store has both the catalog and this layer's item in it."""


@dataclass(frozen=True, kw_only=True)
class Observations:
    """What the caller has seen of sources, exports and Dagster.

    A layer that a mapping leaves out was not looked at, and is taken to be as the ledger records.
    """

    sources: Mapping[str, SourceStamp] = field(default_factory=dict)
    outputs: Mapping[str, Outputs] = field(default_factory=dict)
    dagster: DagsterHistory | None = None
    """None if the user's own Dagster definitions are not at hand."""
    renames: Mapping[str, str] = field(default_factory=dict)
    """The former name of each layer whose history the ledger still has under that name."""
    asked: Collection[str] = frozenset()
    """The assets and checks that someone has just asked to run.

    These are worth a try even where nothing shows a change.
    """
