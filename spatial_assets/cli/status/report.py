"""What `status` shows, and the exit status that it shares with `run`."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from spatial_assets.cli.history.report import incident_dict
from spatial_assets.cli.shared.group import Exit, config_path, with_config_option
from spatial_assets.cli.shared.terminal import say, table
from spatial_assets.pipeline.decisions.commands import Command
from spatial_assets.pipeline.forgetting import removed_layers
from spatial_assets.pipeline.planning import layers_at_work, union_parts_of
from spatial_assets.pipeline.project import Project
from spatial_assets.pipeline.rule_status import RuleStatus, rule_status
from spatial_assets.planner.plan import Plan
from spatial_assets.planner.states import State
from spatial_assets.reports.advice import NextStep, aligned
from spatial_assets.reports.concerns import Concern, Concerns
from spatial_assets.reports.grid_advice import grid_advice, grid_problem
from spatial_assets.reports.notifying.outbox import Outbox
from spatial_assets.resources.errors import ServiceError
from spatial_assets.resources.ledger.tables import (
    Incident,
    IncidentKind,
    Outcome,
    now,
)
from spatial_assets.resources.storage.kept_copies import kept_copies
from spatial_assets.resources.storage.store import Location, shown, storage_failures
from spatial_assets.wording import counted, duration, listed

DEEPEST_BRANCH = 100
MOST_KEPT_SHOWN = 10


class Status:
    """The states of a project's layers and its open incidents, as `status` and `run` show them."""

    def __init__(self, project: Project, plan: Plan) -> None:
        self.project, self.plan = project, plan
        self.ledger, self.lineage = plan.ledger, plan.lineage
        self.concerns = Concerns(project, plan)
        self.overdue = self.concerns.overdue
        self.unions = union_parts_of(project, plan)
        self.at_work = layers_at_work(project, plan.ledger)
        formers = {former: name for name, former in plan.seen.renames.items()}
        incidents = project.ledger.snapshot(formers).incidents if formers else []
        self.inherited = [
            (formers[each.layer], each) for each in incidents if each.layer in formers
        ]
        """The open incidents that are still under a former name, each with the layer's new name."""

    def exit_status(self, scope: Collection[str] | None = None) -> Exit:
        """Return the exit status for the assets in `scope`, or for all assets by default.

        A failure or an unreadable delivery gives `UNUSABLE`. Otherwise a rejection, a frozen asset
        or a failed check of the user's own gives `REJECTED`.
        """
        scope = self.lineage.parents if scope is None else scope
        incidents = [incident for incident in self.ledger.incidents if incident.layer in scope]
        inherited = [incident for name, incident in self.inherited if name in scope]
        if any(i.kind == IncidentKind.FAILURE or i.cause == Outcome.UNREADABLE for i in incidents):
            return Exit.UNUSABLE
        rejected = [i.layer for i in incidents if i.kind == IncidentKind.REJECTION]
        stopped = {*rejected, *self.plan.frozen, *self.plan.check_failures}
        return Exit.OK if stopped.isdisjoint(scope) and not inherited else Exit.REJECTED

    def to_dict(self, *, only_trouble: bool = False) -> dict[str, Any]:
        """Return the layers, the open incidents and any kept copies, as `--json` prints them."""
        layers: dict[str, dict[str, Any]] = {}
        grids = grid_advice(self.project, self.ledger, self.project.config.layers)
        for name in self.project.config.layers:
            if only_trouble and not self.is_in_trouble(name):
                continue
            served, published = self.ledger.served.get(name), self.ledger.published.get(name)
            layers[name] = {
                "state": self.plan.state(name),
                "reason": self._reason(name) or None,
                "frozen": name in self.plan.frozen,
                "version": served.version if served else None,
                "features": served.features if served else None,
                "published_at": published.published_at.isoformat() if published else None,
                "overdue": name in self.overdue,
            }
            if name in self.lineage.retired:
                layers[name]["retired"] = True
            if name in self.at_work:
                layers[name]["working_since"] = self.at_work[name].isoformat()
            if self.project.layer(name).named_rules:
                layers[name]["rules"] = self._rules(name)._asdict()
            if name in grids:
                layers[name]["grid_advice"] = grids[name]
            if parts := self.unions.get(name):
                layers[name]["parts"] = {"total": parts.total, "not_current": parts.not_current}

        with self.project.ledger.read() as records:
            incidents = [incident_dict(records, incident) for incident in self.ledger.incidents]
        for entry, incident in zip(incidents, self.ledger.incidents, strict=True):
            entry["blast_radius"] = self._blast_radius(incident)
            if incident.kind == IncidentKind.REJECTION:
                _, subject = self.concerns.rejected(incident.layer)
                entry["subject"] = subject.to_dict()

        kept = [shown(copy) for copy in self._kept_copies()]
        removed = {each.layer: each.summary for each in removed_layers(self.project)}
        extras = {
            "kept": kept,
            "removed": removed,
            "unsent": [*Outbox.read(self.project).problems()],
        }
        return {"layers": layers, "incidents": incidents} | {k: v for k, v in extras.items() if v}

    def _kept_copies(self) -> list[Location]:
        """Return the copies that were kept of altered exports, or none if they cannot be listed."""
        with suppress(ServiceError), storage_failures("The archive"):  # the layers' states say why
            return kept_copies(self.project.store)
        return []

    def _print_kept_copies(self) -> None:
        if not (copies := self._kept_copies()):
            return
        say("", "These copies are kept because someone had changed them. Delete what nobody needs.")
        say(*map(shown, copies[-MOST_KEPT_SHOWN:]), indent=2)
        if len(copies) > MOST_KEPT_SHOWN:
            say(f"and {len(copies) - MOST_KEPT_SHOWN:,} older copies, which --json lists", indent=2)

    def _print_leftovers(self) -> None:
        if not (removed := removed_layers(self.project)):
            return
        say(
            "",
            "These layers have left layers.yaml. No delivery or recall will update their files or "
            "tables.",
        )
        say(*(f"{each.layer}: {each.summary}" for each in removed), indent=2)
        steps = [
            NextStep("If a layer has a new name", "give that layer `renamed_from` in layers.yaml"),
            NextStep(
                "To see what can be removed", Command("forget", removed[0].layer, {"dry_run": True})
            ),
        ]
        say(*aligned(steps, config_path()))

    def _blast_radius(self, incident: Incident) -> dict[str, dict[str, str]]:
        """Return the frozen assets below a recall, each with its state and what the sweep found."""
        if incident.kind != IncidentKind.RECALL:
            return {}
        with self.project.ledger.read() as records:
            assessments = records.sweep_findings([incident])
        below, frozen = self.lineage.below([incident.layer]), self.plan.frozen
        return {
            name: {"state": frozen[name], "sweep": assessments.get(name, "")}
            for name in self.lineage.order
            if name in below and name in frozen
        }

    def print(self, *, only_trouble: bool = False) -> None:
        """Print what needs a person, then the table of layers, and then what is amiss with each."""
        plan = self.plan
        for concern in self.concerns.all:
            if incident := concern.incident:
                say(f"Incident {incident.id}, open since {incident.opened_at:%Y-%m-%d %H:%M} UTC")
            self.print_concern(concern)
            say()

        if unsent := [*Outbox.read(self.project).problems()]:
            say(*unsent, "")

        layers = sorted(self.project.config.layers, key=self._rank)
        if only_trouble:
            layers = [name for name in layers if self.is_in_trouble(name)]
        if layers:
            heading = ["LAYER", "STATE", "VERSION", "FEATURES", "PUBLISHED (UTC)", ""]
            table([heading, *map(self._row, layers)])
        if others := len(self.project.config.layers) - len(layers):
            say(f"{counted(others, 'other layer' if layers else 'layer')} up to date.")

        if reasons := [f"{name}: {reason}" for name in layers if (reason := self._reason(name))]:
            say("", *reasons)
        if lagging := [f"{name}: {each}" for name, each in self.unions.items() if each.not_current]:
            say("", *lagging)
        if remarks := [f"{n}: {each}" for n in layers for each in self._rules(n).sentences]:
            say("", *remarks)

        if behind := sorted(
            name for name in plan.due if name in plan.lineage.own or name in plan.lineage.checks
        ):
            names = ", ".join(behind)
            say("", f"Your own assets and checks that are behind their inputs: {names}.")
        for name in sorted(plan.check_failures.keys() & plan.lineage.own):
            say("", f"{name}: {plan.check_failures[name]}")

        if problem := grid_problem(self.project, self.ledger):
            say("", problem, with_config_option("To mend that:  spatial-assets grids"))
        if not only_trouble:
            self.print_grid_advice(layers)
            self._print_kept_copies()
            self._print_leftovers()

        if any(
            plan.state(name) in (State.STALE, State.NEVER_BUILT)
            for name in layers
            if name in plan.due and name not in self.at_work
        ):
            say("", with_config_option("To bring layers up to date:  spatial-assets run"))

    def is_in_trouble(self, name: str) -> bool:
        """Whether a layer is anything but `ok`, or its next delivery is overdue."""
        return self.plan.state(name) is not State.OK or name in self.overdue

    def _rank(self, name: str) -> tuple[bool, ...]:
        """Return a key that sorts the layers by how much they need a person."""
        has_incident = any(self.ledger.incident(name, kind) for kind in IncidentKind)
        needs = (
            name in self.plan.frozen,
            has_incident,
            name in self.overdue,
            self.is_in_trouble(name),
        )
        return tuple(not need for need in needs)

    def _reason(self, name: str) -> str:
        if name not in self.at_work:
            inherited = (
                f"Incident {each.id}, a {each.kind} of {each.layer}, is still open: {each.summary}"
                for layer, each in self.inherited
                if layer == name
            )
            return " ".join([self.plan.reason(name), *inherited])
        so_far = duration((now() - self.at_work[name]).total_seconds())
        work = f"A run has been working on it for {so_far}."
        return f"{self.plan.why_frozen(name)} {work}" if name in self.plan.frozen else work

    def _rules(self, name: str) -> RuleStatus:
        return rule_status(self.project, self.ledger.served.get(name))

    def print_grid_advice(self, names: Collection[str]) -> None:
        """Print which of these layers would gain by a datum grid, and how to fetch it."""
        alike: dict[str, list[str]] = {}
        for name, advice in grid_advice(self.project, self.ledger, names).items():
            alike.setdefault(advice, []).append(name)
        if alike:
            say("", *(f"{listed(layers)}: {advice}" for advice, layers in alike.items()))
            say(with_config_option("To fetch and pin the grids:  spatial-assets grids"))

    def _row(self, name: str) -> list[str]:
        served, published = self.ledger.served.get(name), self.ledger.published.get(name)
        known = ["-"] * 3
        if served and published:
            moment = f"{published.published_at:%Y-%m-%d %H:%M}"
            known = [served.version, f"{served.features:,}", moment]
        remarks = {
            "frozen": name in self.plan.frozen,
            "being worked on": name in self.at_work,
            "overdue": name in self.overdue,
            "retired": name in self.lineage.retired,
            "rolled back": published and published.rollback,
        }
        if name in self.unions:
            remarks[self.unions[name].count] = True
        return [name, self.plan.state(name), *known, ", ".join(r for r in remarks if remarks[r])]

    def print_concern(self, concern: Concern) -> None:
        """Print what has happened, what may be used, and the commands that can deal with it."""
        name, incident = concern.layer, concern.incident
        say(f"{name}: {concern.heading}. {concern.finding}", stress=concern.heading.split()[0])
        say(concern.use)
        if incident and incident.kind == IncidentKind.RECALL and self.lineage.children[name]:
            branches = self._branches(name, "", self._blast_radius(incident), set())
            table([[name, self.plan.state(name), ""], *branches], indent=2)
        say(*concern.remarks, *aligned(concern.steps, config_path()))

    def _branches(
        self, parent: str, stem: str, radius: dict[str, dict[str, str]], shown: set[str]
    ) -> Iterator[list[str]]:
        """Yield the table rows that draw the tree of assets below `parent`.

        `stem` is the drawing to the left of this level, and `shown` collects the assets drawn so
        far.
        """
        children = self.lineage.children[parent]
        for child in children:
            last, found = child == children[-1], radius.get(child, {})
            remark = "your own asset" if child in self.lineage.own else found.get("sweep", "")
            again = child in shown
            shown.add(child)
            yield [
                f"{stem}{'└─' if last else '├─'} {child}",
                found.get("state", "not frozen"),
                "(as above)" if again else remark,
            ]
            if not again and len(stem) < 3 * DEEPEST_BRANCH:
                yield from self._branches(child, stem + ("   " if last else "│  "), radius, shown)
