"""What `status` shows, and the exit status that it shares with `run`."""

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any

from resources.ledger.tables import Incident, IncidentKind, Outcome, now
from sensors.plan import overdue
from sensors.standing import State
from spatial_assets.advice import next_steps, still_served
from spatial_assets.cli.group import Exit, command_line
from spatial_assets.cli.history import incident_dict
from spatial_assets.cli.terminal import say, table
from spatial_assets.config import SourceLayer
from spatial_assets.gate.report import Report
from spatial_assets.lifecycle.serving import damaged
from spatial_assets.orchestration.runner import Runner, has_news

DEEPEST_BRANCH = 100


class Status:
    def __init__(self, runner: Runner) -> None:
        self.project, self.lineage = runner.project, runner.lineage
        self.standing = runner.standing()
        self.books = self.standing.books

    @cached_property
    def states(self) -> dict[str, State]:
        """A waiting delivery or a lost file makes a layer stale. Servers are not asked."""
        layers = self.project.config.layers
        local = [
            n
            for n, layer in layers.items()
            if isinstance(layer, SourceLayer) and "://" not in layer.source
        ]
        waiting = {name for name in local if has_news(self.project, self.standing, name)}
        if "://" not in self.project.config.store:
            waiting |= damaged(self.project, self.books)
        states = {name: self.standing.state(name) for name in layers}
        return states | {name: State.STALE for name in waiting if states[name] is State.OK}

    def is_overdue(self, name: str) -> bool:
        every, arrival = (
            getattr(self.project.layer(name), "expected_every", None),
            self.books.arrived.get(name),
        )
        return bool(every and arrival and now() - arrival.seen_at > every)

    def exit_status(self, scope: Collection[str] | None = None) -> Exit:
        scope = self.lineage.parents if scope is None else scope
        incidents = [incident for incident in self.books.incidents if incident.layer in scope]
        if any(i.kind == IncidentKind.FAILURE or i.cause == Outcome.UNREADABLE for i in incidents):
            return Exit.UNUSABLE
        rejected = any(incident.kind == IncidentKind.REJECTION for incident in incidents)
        return (
            Exit.REJECTED
            if rejected or any(name in scope for name in self.standing.frozen)
            else Exit.OK
        )

    def to_dict(self) -> dict[str, Any]:
        layers = {}
        for name, state in self.states.items():
            served, published = self.books.served.get(name), self.books.published.get(name)
            layers[name] = {
                "state": state,
                "frozen": name in self.standing.frozen,
                "version": served and served.version,
                "features": served and served.features,
                "published_at": published and published.published_at.isoformat(),
                "overdue": self.is_overdue(name),
            }
        incidents = [
            incident_dict(i) | {"blast_radius": self._blast_radius(i)} for i in self.books.incidents
        ]
        return {"layers": layers, "incidents": incidents}

    def _blast_radius(self, incident: Incident) -> dict[str, dict[str, str]]:
        if incident.kind != IncidentKind.RECALL:
            return {}
        sweeps = {
            k: v for event in incident.events for k, v in event.detail.get("sweep", {}).items()
        }
        below, frozen = self.lineage.below([incident.layer]), self.standing.frozen
        return {
            n: {"state": frozen[n], "sweep": sweeps.get(n, "")}
            for n in self.lineage.order
            if n in below and n in frozen
        }

    def print(self) -> None:
        rows = [["LAYER", "STATE", "VERSION", "FEATURES", "PUBLISHED (UTC)", ""]]
        for name, state in self.states.items():
            served, published = self.books.served.get(name), self.books.published.get(name)
            remarks = {
                "frozen": name in self.standing.frozen,
                "overdue": self.is_overdue(name),
                "rolled back": published and published.rollback,
            }
            known = (
                [served.version, f"{served.features:,}", f"{published.published_at:%Y-%m-%d %H:%M}"]
                if served and published
                else ["-"] * 3
            )
            rows.append(
                [
                    name,
                    state,
                    *known,
                    ", ".join(remark for remark, holds in remarks.items() if holds),
                ]
            )
        table(rows)
        behind = overdue(self.standing).keys() & {*self.lineage.foreign}
        if behind := behind - self.standing.frozen.keys():
            say(f"\nYour own assets that are behind their inputs: {', '.join(sorted(behind))}.")
        for incident in self.books.incidents:
            say(f"\nIncident {incident.id}, open since {incident.opened_at:%Y-%m-%d %H:%M} UTC")
            self.print_incident(incident)
        if any(
            state in (State.STALE, State.NEVER_BUILT) and self._is_ready(n)
            for n, state in self.states.items()
        ):
            say(command_line("\nTo bring layers up to date:  spatial-assets run"))

    def print_incident(self, incident: Incident) -> None:
        name = incident.layer
        if incident.kind == IncidentKind.RECALL:
            self._print_recall(incident)
            return
        is_error = incident.kind == IncidentKind.FAILURE or incident.cause == Outcome.UNREADABLE
        heading = "error" if is_error else f"rejected ({incident.cause})"
        say(f"{name}: {heading}. {incident.summary}", stress=heading.split()[0])
        if incident.kind == IncidentKind.FAILURE:
            return
        say(still_served(self.books.served.get(name), frozen=name in self.standing.frozen))
        with self.project.ledger.read() as records:
            judged = records.judgement(self.books.judged[name].id)
        if judged.quarantine:
            say(f"It is kept in {self.project.shown(judged.quarantine)}")
        if self.standing.is_due(name) and name not in self.standing.frozen:
            say(command_line("Its settings or decisions have changed since:  spatial-assets run"))
            return
        report = Report.from_dict(judged.report) if judged.report else None
        ambiguous = judged.outcome == Outcome.REJECTED and self.standing.incident(
            name, IncidentKind.RECALL
        )
        for line in next_steps(name, self.project.layer(name), report):
            say(command_line(line + " --only delivery" * bool(ambiguous and " accept " in line)))

    def _print_recall(self, incident: Incident) -> None:
        name, standing = incident.layer, self.standing
        radius = self._blast_radius(incident)
        say(incident.summary)
        root = [name, standing.frozen.get(name) or standing.state(name), ""]
        table([root, *self._branches(name, "", radius, set())], indent=2)
        if standing.is_due(name) or any(
            self._is_ready(n) and standing.is_due(n)
            for n in radius
            if n not in self.lineage.foreign
        ):
            say(command_line("To roll back and rebuild:  spatial-assets run"))
        elif name not in standing.frozen:
            say(f"{name} is mended. What is still frozen waits on another incident.")
        elif isinstance(self.project.layer(name), SourceLayer):
            say("There is no good version to go back to, so it stays frozen until a redelivery.")
            say(command_line(f"Or repair it here:  spatial-assets repair {name} --crs EPSG:…"))
        else:
            say("It stays frozen until its definition or an input changes.")
        if name in standing.frozen:
            only = " --only recall" * bool(standing.incident(name, IncidentKind.REJECTION))
            say(command_line(f"If the recall was a mistake:  spatial-assets accept {name}{only}"))

    def _is_ready(self, name: str) -> bool:
        return all(map(self.standing.is_usable, self.lineage.parents[name]))

    def _branches(
        self, parent: str, stem: str, radius: dict[str, dict[str, str]], shown: set[str]
    ) -> Iterator[list[str]]:
        children = self.lineage.children[parent]
        for child in children:
            last, found = child == children[-1], radius.get(child, {})
            remark = "your own asset" if child in self.lineage.foreign else found.get("sweep", "")
            again = child in shown
            shown.add(child)
            yield [
                f"{stem}{'└─' if last else '├─'} {child}",
                found.get("state", "not frozen"),
                "(as above)" if again else remark,
            ]
            if not again and len(stem) < 3 * DEEPEST_BRANCH:
                yield from self._branches(child, stem + ("   " if last else "│  "), radius, shown)
