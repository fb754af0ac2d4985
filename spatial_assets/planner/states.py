"""A layer's state, which is computed from the ledger and the graph and never stored."""

from collections.abc import Mapping
from enum import StrEnum

from spatial_assets.planner.lineage import Lineage
from spatial_assets.resources.ledger.snapshot import LedgerSnapshot
from spatial_assets.resources.ledger.tables import Version


class State(StrEnum):
    """A layer's state, as `status` shows it. The last three mean that the layer is frozen."""

    OK = "ok"
    NEVER_BUILT = "never_built"
    STALE = "stale"
    REJECTED = "rejected"
    CHECK_FAILED = "check_failed"
    RECALLED = "recalled"
    CONTAMINATED = "contaminated"
    AT_RISK = "at_risk"


FROZEN_BECAUSE = {
    State.RECALLED: "Its published version was recalled.",
    State.CONTAMINATED: "It was built from a recalled version.",
    State.AT_RISK: "Something above it was recalled.",
}


def taint_of(version: Version, ledger: LedgerSnapshot) -> State | None:
    """Return whether a version is `RECALLED` or `CONTAMINATED`, or None if it is not tainted."""
    if version.key in ledger.recalled:
        return State.RECALLED
    return State.CONTAMINATED if ledger.is_tainted(version) else None


def frozen_assets(
    lineage: Lineage, ledger: LedgerSnapshot, built_at: Mapping[str, float] | None = None
) -> dict[str, State]:
    """Return every asset that the standing recalls freeze, each with its state.

    `built_at` gives the time at which each of the user's own assets was last materialized.
    """
    bad = {
        name: state
        for name, version in ledger.served.items()
        if name in lineage.parents and (state := taint_of(version, ledger))
    }

    # A user's asset records no input versions, so the time of its build shows if it is tainted.
    if bad and built_at:
        bad_since = {name: ledger.published[name].published_at.timestamp() for name in bad}
        for name in lineage.order:
            inputs = [bad_since[parent] for parent in lineage.parents[name] if parent in bad_since]
            if inputs and built_at.get(name, 0) > min(inputs):
                bad[name], bad_since[name] = State.CONTAMINATED, built_at[name]

    return dict.fromkeys(lineage.below(bad), State.AT_RISK) | bad


def is_mended(lineage: Lineage, frozen: Mapping[str, State], layer: str) -> bool:
    """Whether no layer is frozen at or below this layer. The user's own assets do not count."""
    return not any(n in frozen for n in (layer, *lineage.below([layer])) if n not in lineage.own)
