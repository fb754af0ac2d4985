"""Turn what is due into run requests: no duplicates, and a bounded number of tries."""

import json
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any

import dagster as dg

from resources.digests import digest
from resources.ledger.books import Books
from resources.ledger.ledger import Ledger
from resources.ledger.tables import IncidentKind
from resources.sources.base import Source
from sensors import graph
from sensors.plan import rebuild_plan
from sensors.runs import busy_assets
from sensors.standing import Standing

# These few follow each other closely. The hourly ones are for a long outage.
MOST_TRIES = 4
HOURLY_TRIES = 24
# Each request costs a tick some time. What is left over goes out on the next one.
MOST_RUNS = 10
INCIDENT_TAG = "spatial-assets/incident"
CAUSE_TAG = "spatial-assets/cause"


@dataclass(frozen=True)
class Watch:
    """A project as the sensors see it."""

    ledger: Ledger
    layers: frozenset[str]
    sources: Mapping[str, Source]
    recipe: Callable[[str], str]
    damaged: Callable[[Books], set[str]]
    """The layers whose published files are not as they were written."""
    poll: timedelta


class Tick:
    def __init__(self, context: dg.SensorEvaluationContext, watch: Watch) -> None:
        assert context.repository_def is not None
        self.context, self.watch = context, watch
        self.graph = context.repository_def.asset_graph
        self.lineage = graph.lineage_of(self.graph, watch.layers)
        # Runs are read before the ledger: one that ends in between must not look undone.
        self.busy = busy_assets(context.instance, watch.ledger, self.lineage, watch.poll)
        self.standing = Standing(
            self.lineage,
            watch.ledger.books(self.lineage.layers),
            watch.recipe,
            graph.built_at(context.instance, self.lineage),
        )
        self.memory: dict[str, Any] = json.loads(context.cursor or "{}")

    @cached_property
    def _held(self) -> set[str]:
        return (
            self.busy | self.lineage.below(self.busy) | graph.unlaunchable(self.graph, self.lineage)
        )

    def launch(
        self, cause: str, due: Mapping[str, str], events: list[dg.AssetObservation] | None = None
    ) -> dg.SensorResult:
        """`due` has a signature for each asset. Tries are counted afresh when it changes."""
        signatures = {name: digest(signature)[:12] for name, signature in due.items()}
        tries = {n: t for n, t in self.memory.get("tries", {}).items() if t[0] == signatures.get(n)}
        seeds = {
            name for name in due if name not in self._held and self._may_try(name, tries.get(name))
        }
        plan = rebuild_plan(self.standing, seeds, self._held)
        requests = []
        for incidents, names in [*self._by_incident(plan).items()][:MOST_RUNS]:
            # Only these are charged a try. What lies below is skipped when they fail.
            roots = sorted(n for n in names if names.isdisjoint(self.lineage.parents[n]))
            for name in roots:
                tries[name] = [signatures[name], tries.get(name, [0, 0])[1] + 1, time.time()]
            attempt = digest([(name, *tries[name][:2]) for name in roots])[:16]
            requests.append(
                dg.RunRequest(
                    run_key=f"{cause}:{roots[0]}:{attempt}",
                    asset_selection=graph.selection(self.graph, names),
                    tags={CAUSE_TAG: cause} | ({INCIDENT_TAG: incidents} if incidents else {}),
                )
            )
        cursor = json.dumps(self.memory | {"tries": tries})
        idle = None if requests else "Nothing is due."
        return dg.SensorResult(requests, idle, cursor, asset_events=[*(events or ())])

    def _may_try(self, name: str, tried: list[Any] | None) -> bool:
        if tried is None:
            return True
        _, count, when = tried
        waited_s = time.time() - when
        if count < MOST_TRIES:
            return bool(waited_s >= self.watch.poll.total_seconds() * 3 ** (count - 1))
        if name not in self.lineage.foreign and not self.standing.incident(
            name, IncidentKind.FAILURE
        ):
            with self.watch.ledger.write() as records:
                summary = (
                    f"{MOST_TRIES} runs in a row did not finish it. See their logs in Dagster."
                )
                records.report_incident(name, IncidentKind.FAILURE, "crashed", summary)
        return bool(count < MOST_TRIES + HOURLY_TRIES and waited_s >= 3600)

    def _by_incident(self, plan: list[str]) -> dict[str, set[str]]:
        """One run for each incident's subgraph, and one for all routine work."""
        runs: dict[str, set[str]] = {}
        for component in self.lineage.components(set(plan)):
            runs.setdefault(incidents_of(self.standing, component), set()).update(component)
        return runs


def incidents_of(standing: Standing, names: set[str]) -> str:
    """The open incidents that a run of these assets deals with, as a tag."""
    incidents = standing.books.incidents
    above = standing.lineage.above(names) if incidents else set()
    return ",".join(
        str(i.id)
        for i in incidents
        if i.layer in names or (i.kind == IncidentKind.RECALL and i.layer in above)
    )
