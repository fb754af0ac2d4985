"""Bring one layer up to date. Every route to a published file goes through here.

The step does what the planner asks until it asks nothing more. Each task ends with an entry in the
ledger, so a step can be killed anywhere and the next one finishes the job.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from spatial_assets.pipeline.exporting.announcing import abandon_removed_layers, announce
from spatial_assets.pipeline.exporting.writing import write_exports
from spatial_assets.pipeline.incidents.incidents import close_mended
from spatial_assets.pipeline.incidents.recalled_changes import note_changes
from spatial_assets.pipeline.incidents.rollback import roll_back
from spatial_assets.pipeline.ownership.guarding import require_own_ledger
from spatial_assets.pipeline.planning import outputs_of
from spatial_assets.pipeline.project import Project
from spatial_assets.pipeline.pruning import (
    discard_unused,
    kept_ancestors,
    prune_layers,
    unused_folders,
)
from spatial_assets.pipeline.step import Step, locked_step
from spatial_assets.pipeline.upgrading import upgrade_files, upgrade_removed_layers
from spatial_assets.pipeline.validating.builds import validate_build
from spatial_assets.pipeline.validating.deliveries import validate_delivery
from spatial_assets.pipeline.validating.intake import fetch
from spatial_assets.planner.observations import DagsterHistory, Observations
from spatial_assets.planner.plan import Action, Plan
from spatial_assets.planner.states import frozen_assets
from spatial_assets.resources.errors import (
    FrozenLayerError,
    LockError,
    ServiceError,
    SpatialAssetsError,
    StillArrivingError,
)
from spatial_assets.resources.ledger.tables import IncidentKind, now
from spatial_assets.resources.publishing.receipts import require_ours

# A step takes four tasks, and a few again if a person decides something meanwhile.
MOST_TASKS = 20
FRESH_FOR = timedelta(hours=1)


def refresh(
    project: Project,
    name: str,
    checks: Mapping[str, str] | None = None,
    history: DagsterHistory | None = None,
    companions: Collection[str] = (),
) -> Plan:
    """Returns how the layer stands afterwards. `checks` are the user's own, as in `Lineage`.

    Raises:
        SpatialAssetsError: Something could not be used. A rejection is no error.
    """
    require_own_ledger(project)  # first, since even a failure must not enter another's ledger
    try:
        with locked_step(project, name) as step:
            step.lineage = replace(step.lineage, checks=checks or {})
            step.companions = frozenset(companions)
            try:
                return _refresh(step, Observations(dagster=history))
            except Exception:
                step.confirm_lock()  # the loss of the lock may be what caused the error
                raise
    except LockError:
        raise  # the layer is another process's now, and so is its record
    except Exception as error:
        _record_failure(project, name, error)
        raise


def _refresh(step: Step, seen: Observations) -> Plan:
    project, name = step.project, step.name
    with step.write() as records:
        progress = records.progress(name)
        progress.attempts, progress.began_at = progress.attempts + 1, now()
    require_ours(project.store, project.ledger, project.exports[name], step.lineage.above([name]))
    if step.ledger.progress[name].attempts > 1:
        # The step before this one may not be dead, but only cut off in the middle of an upload.
        for file in filter(None, (export.file for export in project.exports[name])):
            project.store.abort_uploads(file)
    if step.ledger.progress[name].needs_upgrade:
        upgrade_files(project, name, step.confirm_lock)
        upgrade_removed_layers(project)
    if project.config.postgis:
        abandon_removed_layers(project)
    was_frozen = name in frozen_assets(step.lineage, step.ledger)
    ancestors = kept_ancestors(project, name)
    source = project.sources.get(name)
    stamp = source.stamp_or_failure() if source else None
    unfetched = seen
    if stamp:
        asked = () if _was_just_fetched(step) else {name}
        unfetched = replace(seen, sources={name: stamp}, asked=asked)
    work = {
        Action.ROLL_BACK: roll_back,
        Action.FETCH: lambda step: fetch(step, stamp),
        Action.VALIDATE: validate_delivery if source else validate_build,
        Action.EXPORT: write_exports,
    }

    errors: list[SpatialAssetsError] = []
    for _ in range(MOST_TASKS):
        if source:
            note_changes(step)  # first, since it may recall more
        tasks = _plan(step, unfetched).tasks(step.name)
        action = next((task.action for task in tasks if task.action in work), None)
        if action is None:
            break
        try:
            work[action](step)
        except FrozenLayerError:
            pass  # an input was recalled during the build, which the next plan shows
        except LockError:
            raise
        except SpatialAssetsError as error:
            # The rest goes on: a source that is down must not hold up a rollback or a repair.
            errors.append(error)
            del work[action]
        if action is Action.FETCH:
            unfetched = seen
    else:
        raise ServiceError(f"It did not come to rest. {tasks[0].reason}")
    _finish(step, errors, ancestors, was_frozen=was_frozen)
    if errors:
        raise errors[0]
    if stamp and stamp.fingerprint == step.ledger.progress[step.name].fingerprint:
        seen = replace(seen, sources={step.name: stamp})
    return _plan(step, seen)


def _was_just_fetched(step: Step) -> bool:
    """By the step of another first delivery, which wanted it as a neighbour."""
    ledger, name = step.ledger, step.name
    arrival, progress = ledger.arrived.get(name), ledger.progress[name]
    if (
        arrival is None
        or name in ledger.validated
        or progress.attempts > 1
        or progress.fetch_failed
    ):
        return False
    return now() - arrival.seen_at < FRESH_FOR


def _plan(step: Step, seen: Observations) -> Plan:
    outputs = outputs_of(step.project, step.ledger, [step.name])
    seen = replace(seen, outputs=outputs)
    return Plan({step.name: step.settings}, step.ledger, step.lineage, seen)


def _is_routine(step: Step) -> bool:
    """Whether it cannot have frozen or freed a layer below, or follow a step that may have."""
    ledger, progress = step.ledger, step.ledger.progress[step.name]
    is_decided = progress.decision_id != ledger.last_decision_id(step.name)
    kinds = {incident.kind for incident in ledger.incidents}
    has_incident = not kinds.isdisjoint([IncidentKind.RECALL, IncidentKind.FAILURE])
    return not (is_decided or has_incident or progress.attempts > 1)


def _finish(
    step: Step, errors: list[SpatialAssetsError], ancestors: set[str], *, was_frozen: bool
) -> None:
    project, name, decision_id = step.project, step.name, step.ledger.last_decision_id(step.name)
    receipt = step.write_receipt()
    try:
        announce(project, name, below=was_frozen or not _is_routine(step))
    except SpatialAssetsError as error:
        errors.append(error)
    with project.ledger.write() as records:
        step.confirm_lock()
        ledger = records.snapshot(step.lineage.layers)
        if any(incident.kind == IncidentKind.RECALL for incident in ledger.incidents):
            close_mended(project, records, name if was_frozen else None)
        unused = unused_folders(project, records, ledger, name)
    for folder in unused:
        discard_unused(project, name, folder, step.confirm_lock)
    # A step that was killed may have released any of them.
    follows_a_kill = step.ledger.progress[name].attempts > 1
    released = {key.partition("@")[0] for key in ancestors - kept_ancestors(project, name)}
    prune_layers(project, project.lineage.above([name]) if follows_a_kill else released)
    with step.write() as records:
        progress = records.progress(step.name)
        progress.staging = [key for key in progress.staging if key not in unused]
        progress.attempts = 0
        progress.decision_id, progress.receipt = decision_id, receipt
        if not errors:
            progress.needs_upgrade = False
            records.close(step.name, IncidentKind.FAILURE, "a run finished it")


def _record_failure(project: Project, name: str, error: Exception) -> None:
    if not isinstance(error, SpatialAssetsError):  # Dagster gets the traceback
        error = ServiceError(f"{type(error).__name__}: {error}".strip())
    # If it is the ledger that failed, the caller's message is the only record there can be.
    with suppress(SpatialAssetsError), project.ledger.write() as records:
        records.progress(name).attempts = 0
        if not isinstance(error, StillArrivingError):
            records.report_incident(name, IncidentKind.FAILURE, "error", str(error))
