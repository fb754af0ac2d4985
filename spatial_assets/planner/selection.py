"""Group the work that is due into Dagster runs."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from spatial_assets.planner.batches import batches_of, within_limit
from spatial_assets.planner.plan import Action, Plan
from spatial_assets.resources.ledger.tables import IncidentKind

CAUSE_TAG = "spatial-assets/cause"
INCIDENT_TAG = "spatial-assets/incident"
BATCH_TAG = "spatial-assets/batch"
NEIGHBOURS_TAG = "spatial-assets/neighbours"
_NEW_VERSION = (Action.ROLL_BACK, Action.FETCH, Action.VALIDATE, Action.EXECUTE)


@dataclass(frozen=True)
class Run:
    """The assets or checks to launch together as one Dagster run."""

    names: list[str]
    """Either assets in dependency order, which bring their checks with them, or checks alone."""
    roots: list[str]
    """The names that wait for no other name in the run. Dagster skips the rest if these fail."""
    incidents: str = ""
    """The ids of the open incidents that the run deals with, joined by commas."""
    frozen: Collection[str] = ()
    """The layers among the names that are frozen."""
    batch: str = ""
    """Which batch the run is, such as "3 of 40", if the work was too much for one run."""
    neighbours: Collection[str] = ()
    """The sources in other batches whose first deliveries this run's are to be compared with."""

    def tags(self, cause: str) -> dict[str, str]:
        """Return the run's Dagster tags: what launched it, any incidents, and which batch it is."""
        tags = {
            CAUSE_TAG: cause,
            INCIDENT_TAG: self.incidents,
            BATCH_TAG: self.batch,
            NEIGHBOURS_TAG: ",".join(self.neighbours),
        }
        return {key: value for key, value in tags.items() if value}


def runs_for(plan: Plan, seeds: Collection[str], held: Collection[str] = ()) -> list[Run]:
    """Return a run for each incident's subgraph, one for routine work, and one for lone checks.

    Work that is too much for one run is split into batches. No run needs another to end first.
    `seeds` are the due assets and checks to run. `held` are those that no run may include.
    """
    lineage = plan.lineage
    held = {*held, *lineage.unlaunchable}
    # Dagster would skip, or keep waiting, all that lies below an export which fails again.
    retries = (name for name in seeds if _only_retries_an_export(plan, name))
    seeds = set(seeds).difference(
        n for n in retries if lineage.successors([n]).intersection(seeds) - held
    )
    selected = _with_descendants(plan, seeds, held)

    groups: dict[str, list[set[str]]] = {}
    for component in lineage.components(within_limit(lineage, selected)):
        groups.setdefault(_incidents_of(plan, component), []).append(component)
    runs = [run for incidents, group in groups.items() for run in runs_of(plan, group, incidents)]

    busy = held | selected
    checks = [
        c for c, asset in lineage.checks.items() if c in seeds and busy.isdisjoint([c, asset])
    ]
    return [*runs, Run(checks, checks)] if checks else runs


def runs_of(plan: Plan, components: list[set[str]], incidents: str = "") -> list[Run]:
    """Return one run of all these components, or a run for each batch if they are too many."""
    lineage, runs = plan.lineage, []
    for batch in batches_of(components):
        names = [name for name in lineage.order if name in batch]
        roots = [name for name in names if batch.isdisjoint(lineage.direct_predecessors[name])]
        frozen = [name for name in names if name in plan.frozen and name not in lineage.own]
        runs.append(Run(names, roots, incidents, frozen))
    if len(runs) == 1:
        return runs

    # A first delivery must get the same evidence, whichever batch its neighbours fall in.
    sources = {name for run in runs for name in run.names if name in lineage.sources}
    unfetched = sources - plan.ledger.arrived.keys()
    for number, run in enumerate(runs):
        firsts = (n for n in run.names if n in sources and n not in plan.ledger.served)
        nearby = {other for name in firsts for other in lineage.neighbours_of(name)}
        neighbours = sorted((nearby & unfetched).difference(run.names))
        runs[number] = replace(run, batch=f"{number + 1} of {len(runs)}", neighbours=neighbours)
    return runs


def _only_retries_an_export(plan: Plan, name: str) -> bool:
    """Whether the layer's last step failed, and only its exports are left to write."""
    has_failed = plan.ledger.incident(name, IncidentKind.FAILURE) is not None
    actions = {task.action for task in plan.due.get(name, ())}
    return has_failed and actions - {Action.FINISH} == {Action.EXPORT}


def _with_descendants(plan: Plan, seeds: Collection[str], held: set[str]) -> set[str]:
    """Return the assets to run now: the seeds that need not wait, and some of their descendants.

    An asset below a new version joins that version's run, unless it has a usable version now.
    Dagster shows all that a failed run did not get to as failed, so usable assets wait for a later
    run.
    """
    lineage, selected, renewed, awaited = plan.lineage, set[str](), set[str](), set[str]()
    for name in (name for name in lineage.order if name not in held):
        before = lineage.direct_predecessors[name]
        # Dagster knows nothing of reference layers, so a reference layer that is about to change
        # must have an earlier run.
        waits_for_reference_layer = not renewed.isdisjoint(lineage.reference_layers_of(name))
        if (
            waits_for_reference_layer
            or awaited.intersection(before)
            or (selected.intersection(before) and _is_sound(plan, name, selected))
        ):
            awaited.add(name)
            continue

        in_the_way = {lineage.checks.get(obstacle, obstacle) for obstacle in plan.obstacles[name]}
        if name in seeds:
            selected.add(name)
            if any(task.action in _NEW_VERSION and task.makes_stale for task in plan.due[name]):
                renewed.add(name)
        if renewed.intersection(before) and in_the_way <= renewed:
            selected.add(name)
            renewed.add(name)
    return selected


def _is_sound(plan: Plan, name: str, selected: set[str]) -> bool:
    """Whether an asset has a usable version, and so can wait for a later run."""
    lineage = plan.lineage
    if name in plan.frozen:
        return False
    if name not in lineage.own:
        return name in plan.ledger.served
    # One of the user's assets may hand another its value in memory.
    in_run = selected.intersection(lineage.direct_predecessors[name])
    return plan.has_been_built(name) and in_run.isdisjoint(lineage.own)


def _incidents_of(plan: Plan, names: set[str]) -> str:
    """Return the ids of the open incidents that a run of these assets deals with, as one string."""
    incidents = plan.ledger.incidents
    above = plan.lineage.above(names) if incidents else set()
    return ",".join(
        str(incident.id)
        for incident in incidents
        if incident.layer in names
        or (incident.kind == IncidentKind.RECALL and incident.layer in above)
    )
