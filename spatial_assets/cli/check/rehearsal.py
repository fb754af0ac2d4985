"""`check --project`: take the sources' own steps, on a copy of the ledger that is thrown away."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from spatial_assets.checks.core.report import Report
from spatial_assets.cli.check.results import CheckResult
from spatial_assets.cli.check.targets import Target
from spatial_assets.pipeline.project import Project
from spatial_assets.pipeline.refresh import do_tasks
from spatial_assets.pipeline.step import locked_step
from spatial_assets.planner.lineage import Lineage
from spatial_assets.planner.observations import Observations
from spatial_assets.planner.plan import Action, Plan
from spatial_assets.planner.states import State
from spatial_assets.resources.errors import SpatialAssetsError
from spatial_assets.resources.exports.base import Export
from spatial_assets.resources.ledger.copying import copy_of
from spatial_assets.resources.ledger.ledger import Ledger
from spatial_assets.resources.ledger.tables import Outcome, ValidationRecord
from spatial_assets.resources.storage.overlay import OverlayStore
from spatial_assets.resources.storage.store import Store


@dataclass(frozen=True, kw_only=True)
class _StandIn(Project):
    """A project that has the real project's sources and history, and writes only in `folder`."""

    real: Project
    folder: Path

    @cached_property
    def lineage(self) -> Lineage:
        """The real graph, but with no `deps` and no reference layer that must be waited for.

        No derived layer is built here, so such a wait would not end.
        """
        reference_layers = {
            name: dict.fromkeys(each, False)
            for name, each in self.real.lineage.reference_layers.items()
        }
        return replace(self.real.lineage, deps={}, reference_layers=reference_layers)

    @cached_property
    def ledger(self) -> Ledger:
        """A copy of the real ledger, in `folder`."""
        return copy_of(self.real.ledger, self.folder / "ledger.db")

    @cached_property
    def store(self) -> Store:
        """A store that reads through to the real archive, and writes in `folder`."""
        archive = self.folder / "archive"
        for name in self.config.sources:  # `require_ours` lists these
            (archive / "versions" / name).mkdir(parents=True)
        published, work = self.folder / "published", self.folder / "work"
        return OverlayStore(published, archive, work, self.config.store, below=self.real.store)

    @cached_property
    def exports(self) -> dict[str, list[Export]]:
        """Only each layer's own file, so that no database is within reach."""
        return {name: exports[:1] for name, exports in super().exports.items()}


def rehearse(project: Project, layers: Sequence[str] = ()) -> list[CheckResult]:
    """Return what `run` would say of each source, and change nothing in the project.

    With `layers`, check only the sources that are among those layers, or that come before them.
    """
    for name in layers:
        project.layer(name)
    wanted = {*layers, *project.lineage.predecessors(layers)} if layers else project.config.layers
    names = [name for name in project.config.sources if name in wanted]
    _ = project.exports  # refuses a source that would read the project's own files

    with tempfile.TemporaryDirectory() as folder:
        stand_in = _StandIn(project.config, project.root, real=project, folder=Path(folder))
        stand_in.ledger.snapshot([])  # a ledger that cannot be used is no fault of each source

        errors: dict[str, str] = {}
        # Sources that other sources are compared with go first.
        due = [name for name in stand_in.lineage.order if name in names]
        # As in a run, a rejection is validated again once a layer that it rests on has changed.
        for attempt in range(len(names) + 1):
            for name in due:
                try:
                    _judge(stand_in, name, is_first_attempt=attempt == 0)
                except SpatialAssetsError as error:
                    errors[name] = str(error)
            plan = _plan(stand_in, names)
            due = [
                name for name in names if name not in errors and plan.changed_layer_rested_on(name)
            ]
            if not due:
                break
        return [_result(stand_in, plan, name, errors.get(name)) for name in names]


def _plan(project: Project, names: Sequence[str]) -> Plan:
    settings = {name: project.settings(name) for name in names}
    return Plan(settings, project.ledger.snapshot(names), project.lineage, Observations())


def _judge(project: Project, name: str, *, is_first_attempt: bool) -> None:
    """Take the source's step as far as its verdict."""
    with locked_step(project, name) as step:
        step.companions = frozenset(project.config.sources)
        with step.write() as records:
            records.progress(name)
        stamp = project.sources[name].stamp_or_failure() if is_first_attempt else None
        actions = (Action.ROLL_BACK, Action.FETCH, Action.VALIDATE)
        if errors := do_tasks(step, Observations(), stamp, actions):
            raise errors[0]


def _result(project: Project, plan: Plan, name: str, error: str | None) -> CheckResult:
    """Return what the rehearsal's ledger says of a source, or else the error that stopped it."""
    file = Target(str(project.config.sources[name].source), None).file
    if error:
        return CheckResult(name, file, name, message=error)
    with project.ledger.read() as records:
        record = records.whole(ValidationRecord, plan.ledger.validated[name].id)
    if record.outcome == Outcome.UNREADABLE or not record.report:
        return CheckResult(name, file, name, message=record.message)

    report = Report.from_dict(record.report)
    result = CheckResult(name, file, name, report, report.reason, record.message)
    if report.passed and f"{name}@{record.version}" in plan.ledger.recalled:
        message = f"It gives version {record.version}, which was recalled."
        if name in plan.frozen or plan.state(name) is State.REJECTED:
            return replace(result, reason=Outcome.RECALLED, message=message)
        served = plan.ledger.served[name].version
        return replace(result, message=f"{message} Version {served} is served in its place.")
    return result
