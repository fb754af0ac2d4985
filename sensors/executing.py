"""Choose how Dagster is to execute a run that a sensor or the schedule asks for."""

from collections.abc import Collection
from typing import Any

import dagster as dg

from spatial_assets.resources.ledger.snapshot import LedgerSnapshot

# A step in a process of its own spends seconds on loading Dagster and the definitions. For more
# layers than this, that loading takes longer than the work on small layers does.
MOST_ISOLATED = 8


def run_config_for(
    repository: dg.RepositoryDefinition, layers: Collection[str], *, may_crash: bool
) -> dict[str, Any]:
    """Return the run config that puts the steps of many layers in one process.

    The config is empty if the user has chosen an executor, or if a step may crash and so would
    take the other steps with it.
    """
    if may_crash or len(layers) <= MOST_ISOLATED:
        return {}
    executor = repository.get_implicit_global_asset_job_def().executor_def
    if executor is not dg.multi_or_in_process_executor:
        return {}
    return {"execution": {"config": {"in_process": {}}}}


def has_crashed(ledger: LedgerSnapshot, layers: Collection[str]) -> bool:
    """Whether the last step of any of these layers began and did not end."""
    return any(ledger.progress[name].attempts for name in layers if name in ledger.progress)
