"""One layer's step, from top to bottom. Every route to a published file goes through `refresh`.

The step takes the layer's lock, and then does what the planner asks until it asks nothing more:

1. Roll back, if the published version has been recalled.
2. Fetch the source's delivery into the archive, if the source has changed.
3. Validate the delivery, or build a derived layer. The gate gives a verdict, and
   `validating/publishing.py` commits it: as a new version, or as a rejection in quarantine.
4. Export the published version to the store and to PostGIS.

Then it updates the catalog, closes the incidents that are over, and prunes old versions. Each task
ends with an entry in the ledger, so a step can be killed anywhere, and the next one goes on.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import timedelta

from spatial_assets.pipeline.exporting.announcing import abandon_removed_layers, announce
from spatial_assets.pipeline.exporting.writing import write_exports
from spatial_assets.pipeline.incidents.audit import roll_back
from spatial_assets.pipeline.incidents.incidents import close_mended
from spatial_assets.pipeline.incidents.recalled_changes import sample_and_extend_recalls
from spatial_assets.pipeline.ownership.guarding import require_own_ledger
from spatial_assets.pipeline.ownership.renaming import take_over_histories
from spatial_assets.pipeline.planning import outputs_of
from spatial_assets.pipeline.project import Project
from spatial_assets.pipeline.pruning import (
    discard_unused,
    kept_ancestors,
    mark_pruned,
    prune_layers,
)
from spatial_assets.pipeline.step import Step, locked_step
from spatial_assets.pipeline.upgrading import upgrade_files, upgrade_removed_layers
from spatial_assets.pipeline.validating.builds import validate_build
from spatial_assets.pipeline.validating.deliveries import correct_served_delivery, validate_delivery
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
    redact,
)
from spatial_assets.resources.ledger.locks import BusyError
from spatial_assets.resources.ledger.tables import IncidentKind, now
from spatial_assets.resources.publishing.receipts import require_ours
from spatial_assets.resources.sources.base import SourceStamp

# A step takes four tasks, and a few again if a person decides something meanwhile.
MOST_TASKS = 20
# For this long, a delivery that another layer's step has fetched need not be fetched again.
FRESH_FOR = timedelta(hours=1)
ALL_ACTIONS = (Action.ROLL_BACK, Action.FETCH, Action.VALIDATE, Action.EXPORT)


def refresh(
    project: Project,
    name: str,
    checks: Mapping[str, str] | None = None,
    history: DagsterHistory | None = None,
    companions: Collection[str] = (),
) -> Plan:
    """Bring a layer up to date, and return the plan that shows how it then stands.

    Args:
        checks: The user's own asset checks, as in `Lineage.checks`.
        history: What Dagster knows of the user's own assets and checks.
        companions: The other layers that are being refreshed now, as in the same Dagster run.

    Raises:
        SpatialAssetsError: Something could not be used. A rejection is no error.
    """
    require_own_ledger(project)  # first, since even a failure must not enter another's ledger
    take_over_histories(project)
    with _failure_recorded(project, name), locked_step(project, name) as step:
        step.lineage = replace(step.lineage, checks=checks or {})
        step.companions = frozenset(companions)
        try:
            return _take_step(step, Observations(dagster=history))
        except Exception:
            step.confirm_lock()  # the loss of the lock may be what caused the error
            raise


def finish_if_frozen(project: Project, name: str) -> None:
    """Take a recalled layer's step now, if it has no version to go back to and nothing to build.

    Otherwise a run would be launched only to record that the layer stays frozen. If the step cannot
    be taken now, the planner goes on asking for it.
    """
    with suppress(BusyError, SpatialAssetsError), locked_step(project, name, wait=False) as step:
        plan = _plan(step, Observations(), with_outputs=False)
        has_only_to_finish = {task.action for task in plan.tasks(name)} == {Action.FINISH}
        # The end of a step closes a failure, which this step would do nothing to mend.
        has_failed = step.ledger.incident(name, IncidentKind.FAILURE)
        if name in plan.frozen and has_only_to_finish and not has_failed:
            with _failure_recorded(project, name):
                _take_step(step, Observations(), actions=())


def _take_step(step: Step, seen: Observations, actions: Collection[Action] = ALL_ACTIONS) -> Plan:
    """Do the whole step under the layer's lock, and raise the first error once it has finished."""
    project, name = step.project, step.name
    _begin(step)
    was_frozen = name in frozen_assets(step.lineage, step.ledger)
    ancestors = kept_ancestors(project, name)
    source = project.live_sources.get(name) if Action.FETCH in actions else None
    stamp = source.stamp_or_failure() if source else None

    errors = do_tasks(step, seen, stamp, actions)
    _finish(step, errors, ancestors, was_frozen=was_frozen)
    if errors:
        raise errors[0]

    if stamp and stamp.fingerprint == step.ledger.progress[name].fingerprint:
        seen = replace(seen, sources={name: stamp})
    return _plan(step, seen)


def _begin(step: Step) -> None:
    """Record the attempt, and see that the layer's files are ours and are fit to be replaced."""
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


def do_tasks(
    step: Step,
    seen: Observations,
    stamp: SourceStamp | None,
    actions: Collection[Action] = ALL_ACTIONS,
) -> list[SpatialAssetsError]:
    """Do the planner's first task again and again until none is left, and return the errors.

    A task that fails holds up no other: a source that is down must not delay a rollback.

    Args:
        stamp: The source's present stamp. If it is given, the source is fetched.
        actions: The kinds of task to do. `check --project` leaves out the exports.
    """
    is_source = step.name in step.project.sources
    work = {
        Action.ROLL_BACK: roll_back,
        Action.FETCH: lambda step: fetch(step, stamp),
        Action.VALIDATE: validate_delivery if is_source else validate_build,
        Action.EXPORT: write_exports,
    }
    observed, possible = seen, set(actions)
    if stamp:
        asked = () if _was_just_fetched(step) else {step.name}
        observed = replace(seen, sources={step.name: stamp}, asked=asked)
    elif not is_source:
        observed = replace(seen, asked={step.name})

    errors: list[SpatialAssetsError] = []
    may_correct, reason = is_source and Action.VALIDATE in actions, ""
    for _ in range(MOST_TASKS):
        if is_source:
            sample_and_extend_recalls(step)  # first, since it may recall more versions
        plan = _plan(step, observed, with_outputs=Action.EXPORT in actions)
        task = next((each for each in plan.tasks(step.name) if each.action in possible), None)
        if may_correct and (task is None or task.action is Action.EXPORT):
            may_correct = False
            if correct_served_delivery(step):
                continue
        if task is None:
            return errors

        try:
            work[task.action](step)
        except FrozenLayerError:
            pass  # an input was recalled during the build, which the next plan shows
        except LockError:
            raise
        except SpatialAssetsError as error:
            errors.append(error)
            possible.remove(task.action)
        if task.action in (Action.FETCH, Action.VALIDATE):  # what was asked for is done once
            observed = seen
        reason = task.reason
    raise ServiceError(f"The layer still had work to do after {MOST_TASKS} tasks. {reason}")


def _finish(
    step: Step, errors: list[SpatialAssetsError], ancestors: set[str], *, was_frozen: bool
) -> None:
    """Tell readers, close incidents, prune, and record that the step has ended.

    Args:
        errors: The errors so far. A failure to tell readers is added to them.
        ancestors: The versions above that this layer's kept versions needed before the step.
    """
    project, name, decision_id = step.project, step.name, step.ledger.last_decision_id(step.name)
    if _plan(step, Observations(), with_outputs=False).gives_up_delivery(name):
        with step.write() as records:
            records.close_incident(name, IncidentKind.REJECTION, "the layer is retired")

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
        unused = mark_pruned(project, records, ledger, name)
    for folder in unused:
        discard_unused(project, name, folder, step.confirm_lock)

    # A step that was killed may have released a version of any layer above.
    follows_a_kill = step.ledger.progress[name].attempts > 1
    released = {key.partition("@")[0] for key in ancestors - kept_ancestors(project, name)}
    prune_layers(project, project.lineage.above([name]) if follows_a_kill else released)

    with step.write() as records:
        progress = records.progress(name)
        progress.staging = [key for key in progress.staging if key not in unused]
        progress.attempts = 0
        progress.decision_id, progress.receipt = decision_id, receipt
        if not errors:
            progress.needs_upgrade = False
            records.close_incident(name, IncidentKind.FAILURE, "a later run succeeded")


@contextmanager
def _failure_recorded(project: Project, name: str) -> Iterator[None]:
    """Open an incident for an error in the block, and raise the error again."""
    try:
        yield
    except LockError:
        raise  # the layer is another process's now, and so is its record
    except Exception as error:
        message = str(error)
        if not isinstance(error, SpatialAssetsError):  # Dagster gets the traceback
            message = redact(f"{type(error).__name__}: {error}".strip())
        # If it is the ledger that failed, the caller's message is the only record there can be.
        with suppress(SpatialAssetsError), project.ledger.write() as records:
            records.progress(name).attempts = 0
            if not isinstance(error, StillArrivingError):
                records.report_incident(name, IncidentKind.FAILURE, "error", message)
        raise


def _plan(step: Step, seen: Observations, *, with_outputs: bool = True) -> Plan:
    if with_outputs:
        seen = replace(seen, outputs=outputs_of(step.project, step.ledger, [step.name]))
    return Plan({step.name: step.settings}, step.ledger, step.lineage, seen)


def _was_just_fetched(step: Step) -> bool:
    """Whether a neighbour's step has just fetched this source, to compare first deliveries."""
    ledger, name = step.ledger, step.name
    arrival, progress = ledger.arrived.get(name), ledger.progress[name]
    if arrival is None or name in ledger.validated:
        return False
    if progress.attempts > 1 or progress.fetch_failed:
        return False
    return now() - arrival.seen_at < FRESH_FOR


def _is_routine(step: Step) -> bool:
    """Whether neither this step nor an unfinished earlier one can have frozen or freed a layer."""
    ledger, progress = step.ledger, step.ledger.progress[step.name]
    is_decided = progress.decision_id != ledger.last_decision_id(step.name)
    kinds = {incident.kind for incident in ledger.incidents}
    has_incident = not kinds.isdisjoint([IncidentKind.RECALL, IncidentKind.FAILURE])
    return not (is_decided or has_incident or progress.attempts > 1)
