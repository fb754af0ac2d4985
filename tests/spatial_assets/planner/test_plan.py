"""The planner, as a table: what the ledger and the world show, and what is then to be done."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from spatial_assets.planner.lineage import Lineage
from spatial_assets.planner.observations import DagsterHistory, Evaluation, Observations, Outputs
from spatial_assets.planner.plan import Plan
from spatial_assets.planner.selection import runs_for
from spatial_assets.resources.ledger.snapshot import LedgerSnapshot
from spatial_assets.resources.ledger.tables import (
    Arrival,
    Decision,
    Incident,
    Progress,
    Publication,
    ValidationRecord,
    Version,
)
from spatial_assets.resources.sources.base import MISSING, UNREACHABLE, SourceStamp

# A diamond below z, whose inputs are not in alphabetical order, and a layer that only x feeds.
PARENTS = {"z": (), "x": (), "b": ("z",), "c": ("z", "x"), "d": ("c", "b"), "y": ("x",)}
LINEAGE = Lineage(PARENTS, sources={"z", "x"})
PUBLISHED_AT = 1000


class World:
    """At rest, with version 1 of every layer. Each method is something that can happen to it."""

    def __init__(self):
        self.lineage, self.settings = LINEAGE, {name: {} for name in PARENTS}
        self.served, self.validated, self.progress, self.outputs = {}, {}, {}, {}
        self.decided, self.amended, self.newest_good, self.stamps = {}, {}, {}, {}
        self.recalls, self.incidents, self.asked, self.dagster = [], [], set(), None
        self.arrived = {name: Arrival(id=1, number=1) for name in LINEAGE.sources}
        for name in LINEAGE.order:
            self.progress[name] = Progress(fingerprint="seen", decision_id=0, attempts=0)
            self.publish(name, "1")

    def publish(self, name, version):
        inputs = [self.served[parent] for parent in PARENTS[name]]
        ancestors = [key for each in inputs for key in (each.key, *each.ancestors)]
        self.served[name] = Version(
            layer=name, version=version, passed_id=int(version), ancestors=ancestors
        )
        self.validated[name] = ValidationRecord(
            arrival_id=None if inputs else 1,
            outcome="passed",
            settings={},
            inputs={each.layer: each.version for each in inputs},
            decision_id=0,
        )
        self.progress[name].exports = {"file": {"version": version, "stamp": "9 bytes, now"}}
        self.outputs[name] = Outputs({"file": "9 bytes, now"})
        return self

    def unbuilt(self, *names):
        for name in names:
            for table in (self.served, self.validated, self.arrived):
                table.pop(name, None)
        return self

    def stamp(self, name, fingerprint, exact=True):
        self.stamps[name] = SourceStamp(name, fingerprint, exact)
        return self

    def arrive(self, name):
        self.arrived[name] = Arrival(id=2, number=2)
        return self

    def edit(self, name, **settings):
        self.settings[name] = settings
        return self

    def decide(self, name, kind):
        self.decided[name] = Decision(id=7, layer=name, kind=kind)
        if kind in ("accept", "repair"):
            self.amended[name] = self.decided[name]
        return self

    def recall(self, name, version=None, good=None):
        subject, detail = version or self.served[name].version, {"incident": 3}
        self.recalls.append(
            Decision(layer=name, subject=subject, who="ops", why="datum", detail=detail)
        )
        return self.decide(name, "recall").incident(name, "recall").keep(name, good)

    def keep(self, name, good):
        if good:
            self.newest_good[name] = Version(layer=name, version=good, passed_id=int(good))
        return self

    def incident(self, name, kind, cause="error"):
        self.incidents.append(
            Incident(id=5, layer=name, kind=kind, cause=cause, summary="It broke.")
        )
        return self

    def reject(self, name):
        self.validated[name].outcome = "rejected"
        return self.incident(name, "rejection", "schema")

    def note(self, name, **columns):
        for column, value in columns.items():
            setattr(self.progress[name], column, value)
        return self

    def find(self, name, **outputs):
        self.outputs[name] = replace(self.outputs[name], **outputs)
        return self

    def ask(self, *names):
        self.asked.update(names)
        return self

    def guard(self, name, passed=None, at=PUBLISHED_AT + 1):
        self.lineage = replace(self.lineage, checks={f"{name}:mine": name})
        evaluations = {} if passed is None else {f"{name}:mine": Evaluation(passed, at)}
        self.dagster = DagsterHistory(evaluations=evaluations)
        return self

    def own(self, below, built_at, launchable=True):
        parents, stuck = self.lineage.parents | {"own": (below,)}, () if launchable else {"own"}
        self.lineage = replace(self.lineage, parents=parents, own={"own"}, unlaunchable=stuck)
        self.dagster = replace(self.dagster or DagsterHistory(), built_at={"own": built_at})
        return self

    def plan(self):
        published = Publication(published_at=datetime.fromtimestamp(PUBLISHED_AT, UTC))
        ledger = LedgerSnapshot(
            served=self.served,
            published=dict.fromkeys(self.served, published),
            arrived=self.arrived,
            validated=self.validated,
            decided=self.decided,
            amended=self.amended,
            newest_good=self.newest_good,
            progress=self.progress,
            recalls=self.recalls,
            incidents=self.incidents,
        )
        seen = Observations(
            sources=self.stamps, outputs=self.outputs, dagster=self.dagster, asked=self.asked
        )
        return Plan(self.settings, ledger, self.lineage, seen)


def failed(world, fingerprint):
    return world.incident("z", "failure").note("z", fetch_failed=True, fingerprint=fingerprint)


# What happened: the next action of everything that has one, and the state of what is not ok.
CASES = {
    "nothing": (World(), {}, {}),
    "the same stamp": (World().stamp("z", "seen").ask("z"), {}, {}),
    "a new stamp": (World().stamp("z", "new"), {"z": "fetch"}, {"z": "stale"}),
    "a stamp that proves nothing": (World().stamp("z", "seen", exact=False), {}, {}),
    "a stamp that proves nothing, and a request": (
        World().stamp("z", "seen", exact=False).ask("z"),
        {"z": "fetch"},
        {},
    ),
    "the source has gone": (World().stamp("z", MISSING), {"z": "fetch"}, {"z": "stale"}),
    "it is still gone": (failed(World(), MISSING).stamp("z", MISSING), {}, {"z": "stale"}),
    "it is still gone, and a request": (
        failed(World(), MISSING).stamp("z", MISSING).ask("z"),
        {"z": "fetch"},
        {"z": "stale"},
    ),
    "its server is back": (
        failed(World(), UNREACHABLE).stamp("z", "seen"),
        {"z": "fetch"},
        {"z": "stale"},
    ),
    "a download failed, and the stamp shows nothing": (
        failed(World(), "seen").stamp("z", "seen", exact=False),
        {"z": "finish"},
        {"z": "stale"},
    ),
    "a step was killed": (World().note("y", attempts=1), {"y": "finish"}, {"y": "stale"}),
    "a step was killed after its fetch": (World().arrive("z"), {"z": "validate"}, {"z": "stale"}),
    "nothing was ever delivered": (
        World().unbuilt("x", "y", "c", "d"),
        {},
        dict.fromkeys("xycd", "never_built"),
    ),
    "a new layer": (World().unbuilt("y"), {"y": "validate"}, {"y": "never_built"}),
    "an edit": (World().edit("c", max_loss=0.1), {"c": "validate"}, {"c": "stale"}),
    "a new input": (
        World().publish("x", "2"),
        {"c": "validate", "y": "validate"},
        {"c": "stale", "y": "stale"},
    ),
    "a rejection": (World().reject("z"), {}, {"z": "rejected"}),
    "a rejection, and a new input beside it": (
        World().reject("z").publish("x", "2").publish("y", "2"),
        {"c": "validate"},
        {"z": "rejected", "c": "stale"},
    ),
    "an accept": (World().reject("c").decide("c", "accept"), {"c": "validate"}, {"c": "rejected"}),
    "a repair": (World().decide("z", "repair"), {"z": "validate"}, {"z": "stale"}),
    "a recall": (
        World().recall("x", good="0"),
        {"x": "roll back"},
        {"x": "recalled", **dict.fromkeys("ycd", "contaminated")},
    ),
    "a recall with nothing to go back to": (
        World().recall("x").note("x", decision_id=7),
        {},
        {"x": "recalled", **dict.fromkeys("ycd", "contaminated")},
    ),
    "a recall that the store has not heard of": (
        World().recall("y"),
        {"y": "finish"},
        {"y": "recalled"},
    ),
    "a recall before all below was rebuilt": (
        World().publish("x", "2").publish("c", "2").recall("x").note("x", decision_id=7),
        {},
        {"x": "recalled", "c": "contaminated", "d": "at_risk", "y": "at_risk"},
    ),
    "a recall of a rejection's baseline": (
        World().reject("y").recall("y"),
        {"y": "validate"},
        {"y": "recalled"},
    ),
    "a source mended above what it spoiled": (
        World().publish("x", "2").recall("x", "1", good="2").note("x", decision_id=7),
        {"c": "validate", "y": "validate"},
        dict.fromkeys("ycd", "contaminated"),
    ),
    "a recall undone": (
        World().decide("x", "reinstate").keep("x", "2"),
        {"x": "roll back"},
        {"x": "stale"},
    ),
    "an incident with nothing left frozen": (World().incident("x", "recall"), {"x": "finish"}, {}),
    "a file is gone": (
        World().find("d", exports={"file": None}),
        {"d": "write exports"},
        {"d": "stale"},
    ),
    "a file was replaced by one as large": (
        World().find("d", exports={"file": "9 bytes, later"}),
        {"d": "write exports"},
        {"d": "stale"},
    ),
    "a file that format 1 wrote": (
        World().note("d", exports={"file": {"version": "1", "stamp": "9 bytes"}}),
        {},
        {},
    ),
    "an export was dropped": (
        World().find("d", exports={}),
        {"d": "write exports"},
        {"d": "stale"},
    ),
    "the archive lost the version": (
        World().find("d", archived=False),
        {"d": "write exports"},
        {"d": "stale"},
    ),
    "another ledger's receipt": (
        World().find("d", receipt="theirs"),
        {"d": "write exports"},
        {"d": "stale"},
    ),
    "a frozen layer's file is gone": (
        World().recall("y").note("y", decision_id=7).find("y", exports={"file": None}),
        {},
        {"y": "recalled"},
    ),
    "a check passed": (
        World().guard("z", True).edit("d", max_loss=1),
        {"d": "validate"},
        {"d": "stale"},
    ),
    "a check failed, at any depth": (
        World().guard("z", False).edit("d", max_loss=1),
        {},
        {"z": "check_failed", "d": "stale"},
    ),
    "a check failed, and a request": (
        World().guard("z", False).ask("z:mine"),
        {"z:mine": "execute"},
        {"z": "check_failed"},
    ),
    "a check is new": (
        World().guard("z").edit("b", max_loss=1),
        {"z:mine": "execute"},
        {"b": "stale"},
    ),
    "a check passed on an older version": (
        World().guard("z", True, at=PUBLISHED_AT - 1),
        {"z:mine": "execute"},
        {},
    ),
    "a check failed out of sight": (
        World().incident("z", "check").edit("b", max_loss=1),
        {},
        {"z": "check_failed", "b": "stale"},
    ),
    "an own asset is current": (World().own("y", PUBLISHED_AT + 1), {}, {}),
    "an own asset is behind": (World().own("y", PUBLISHED_AT - 1), {"own": "execute"}, {}),
    "an own asset is behind a failed check": (
        World().guard("x", False).own("y", 0),
        {},
        {"x": "check_failed"},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_next_actions_and_states(case):
    world, actions, states = CASES[case]
    plan = world.plan()
    assert {name: tasks[0].action for name, tasks in plan.due.items()} == actions
    assert {name: plan.state(name) for name in PARENTS} == dict.fromkeys(PARENTS, "ok") | states
    assert {name for name in PARENTS if plan.reason(name)} == states.keys()


@pytest.mark.parametrize(
    ("world", "layer", "reason"),
    [
        (World().edit("z", extent=[1], crs="x"), "z", "Its `crs`, `extent` changed."),
        (World().publish("x", "2"), "c", "Its input x has another version."),
        (World().unbuilt("x", "y"), "y", "Its input x has no published version yet."),
        (
            World().recall("x"),
            "y",
            "It was built from a recalled version. x was recalled by ops in incident 3: datum.",
        ),
        (World().unbuilt("x"), "x", "Nothing has been delivered yet."),
        (World().reject("z"), "z", "Its latest delivery was rejected (schema)."),
        (World().guard("z", False).edit("d", a=1), "d", "It waits, as your check z:mine failed."),
    ],
)
def test_reason_names_the_cause(world, layer, reason):
    assert world.plan().reason(layer) == reason


def test_rollback_comes_before_a_delivery_and_exports_come_last():
    world = World().recall("z", good="0").stamp("z", "new").arrive("z")
    assert [task.action for task in world.plan().tasks("z")][:3] == [
        "roll back",
        "fetch",
        "validate",
    ]
    world = World().arrive("z").find("z", archived=False)
    assert [task.action for task in world.plan().tasks("z")] == ["validate", "write exports"]


@pytest.mark.parametrize(
    ("world", "held", "runs"),
    [
        (World().stamp("z", "new"), (), ["z"]),
        (World().stamp("z", "new").stamp("x", "new"), (), ["xz"]),
        (World().publish("x", "2"), (), ["cy"]),
        (World().publish("x", "2"), "cd", ["y"]),
        (World().stamp("x", "new").edit("d", a=1), (), ["x"]),
        (World().publish("x", "2").recall("z").note("z", decision_id=7), (), ["y"]),
        (World().stamp("z", "new").unbuilt("x", "y", "b", "c", "d"), (), ["bz"]),
        (World().recall("z", good="0").edit("y", a=1), (), ["bcdz", "y"]),
        (World().find("z", archived=False), (), ["z"]),
        (World().stamp("z", "seen", exact=False).ask("z"), (), ["z"]),
        (World().guard("z", False).stamp("z", "new").unbuilt("b", "d"), (), ["bz"]),
        (World().guard("z", False).publish("x", "2"), (), ["y"]),
        (World().incident("z", "check").stamp("z", "new"), (), ["z"]),
        (World().own("y", 0, launchable=False).edit("y", a=1), (), ["y"]),
    ],
)
def test_run_takes_what_is_due_and_nothing_sound_that_its_failure_would_skip(world, held, runs):
    plan = world.plan()
    found = runs_for(plan, plan.due, held)
    assert sorted("".join(sorted(run.names)) for run in found) == runs
    for run in found:
        assert all(set(PARENTS[n]).isdisjoint(run.names[i:]) for i, n in enumerate(run.names))


def test_own_asset_built_from_a_recalled_version_is_contaminated():
    for built_at, state in ((PUBLISHED_AT + 1, "contaminated"), (PUBLISHED_AT - 1, "at_risk")):
        assert World().own("y", built_at).recall("y").plan().frozen["own"] == state


def test_signature_changes_only_with_what_could_change_the_outcome():
    signatures = [
        world.plan().cause_stamp("z")
        for world in (
            World(),
            World().edit("z", a=1),
            World().decide("z", "repair"),
            World().stamp("z", "new"),
        )
    ]
    assert len(set(signatures)) == len(signatures)
    assert (
        World().note("z", attempts=3).incident("z", "failure").plan().cause_stamp("z")
        == signatures[0]
    )
