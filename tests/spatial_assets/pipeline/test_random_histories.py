"""In any history `run`, `status` and the sensors agree, rest, and end as a fresh build would.

People decide late and twice, correct rows and rename layers, and a second project tries to write
the same table and store.
"""

import random
import re
import shlex
import shutil
import string
from contextlib import suppress

import dagster as dg
import pytest
import shapely

from spatial_assets.checks.core.report import Report
from spatial_assets.demo import town
from spatial_assets.pipeline.incidents.audit import audit
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.ledger.tables import (
    Decision,
    DecisionKind,
    Publication,
    ValidationRecord,
)
from tests.support.catalog import assert_catalog_is_true
from tests.support.daemon import Daemon
from tests.support.postgres import query
from tests.support.site import Site

EVENTS = 20
FAULTS = ("mercator", "no column", "origin")


def random_graph(rng):
    """Always with a diamond, and with names in any order. The first two are the sources."""
    a, b, c, d, e, f = (f"layer_{letter}" for letter in rng.sample(string.ascii_lowercase, 6))
    layers = {
        a: {"source": f"{a}.parquet"},
        b: {"source": f"{b}.parquet"},
        c: {"measure": a},
        d: {"nearest": {"left": a, "right": b}},
        e: {"nearest": {"left": c, "right": d}},
    }
    left, right = rng.sample(list(layers), 2)
    layers[f] = rng.choice([{"measure": left}, {"nearest": {"left": left, "right": right}}])
    return [a, b], dict(rng.sample(list(layers.items()), len(layers)))


class History:
    def __init__(self, site, seed, instance):
        self.site, self.rng = site, random.Random(seed)
        self.sources, graph = random_graph(self.rng)
        self.sent, self.latest = {name: [] for name in self.sources}, {}
        site.settings |= {"poll_every": "0s", "keep_versions": self.rng.choice([1, 2, 5])}
        site.configure(**graph)
        self.exported = self.sources[0]
        site.configure(**{self.exported: {"exports": ["postgis"]}})
        self.seen = []
        """Each command that `status` has offered, with what it had just said of that layer."""
        for name in self.sources:
            self.deliver(name)
        self.daemon = Daemon(site, instance)

    def send(self, name, layer):
        self.latest[name] = layer
        self.sent[name].append(town.deliver(layer, self.file_of(name)).read_bytes())

    def file_of(self, source):
        return self.site.root / self.site.layers[source]["source"]

    def correct(self, source):
        options = [{"drop": True}, {"set": {"docks": self.rng.randrange(9)}}]
        keys = self.rng.sample(range(1, 41), self.rng.randrange(3))
        corrections = [{"key": key, "why": "seen", **self.rng.choice(options)} for key in keys]
        self.site.configure(**{source: {"key": "station", "corrections": corrections or None}})

    def rename(self):
        """Any layer but the one with a table. The commands that name it are then of no use."""
        former = self.rng.choice([name for name in self.site.layers if name != self.exported])
        self.site.rename(former, name := f"{former}x")
        self.sources = [name if each == former else each for each in self.sources]
        for by_source in (self.sent, self.latest):
            if former in by_source:
                by_source[name] = by_source.pop(former)
        self.seen = [each for each in self.seen if each[0][1] != former]
        self.daemon = Daemon(self.site, self.daemon.instance)  # as Reload definitions does
        self.catch_up()

    def deliver(self, name, fault=None):
        layer = town.stations(40).sample(
            self.rng.randint(30, 40), random_state=self.rng.randrange(10**6)
        )
        layer = layer.assign(docks=self.rng.randrange(10**6)).to_crs(4326).reset_index(drop=True)
        if fault == "mercator":
            layer = town.mislabelled(layer, really=3857)
        elif fault == "no column":
            layer = layer.drop(columns="station")
        elif fault == "origin":
            layer.loc[0, "geometry"] = shapely.Point(0, 0)
        self.send(name, layer)

    def decide(self, *words):
        self.site.cli(*words, status=None)

    def read_status(self):
        """A person notes the decisions on offer, and the published versions."""
        ledger = self.site.project.ledger.snapshot()
        offered = r"spatial-assets -c \S+ ((?:accept|repair|recall) [^…\n]*)$"
        commands = re.findall(offered, self.site.cli("status", status=None), re.MULTILINE)
        if ledger.served:
            version = self.rng.choice(sorted(ledger.served.values(), key=lambda each: each.layer))
            commands.append(f"recall {version.layer} --version {version.version}")
        self.seen += [(shlex.split(command), ledger) for command in commands]

    def decide_late(self):
        """Any command that was ever offered is given, maybe twice, and touches nothing newer."""
        words, then = self.rng.choice(self.seen)
        name, before = words[1], self.site.project.ledger.snapshot().last_decision_id(words[1])
        for _ in range(self.rng.choice([1, 2])):
            self.decide(*words)
        with self.site.project.ledger.read() as records:
            made = records.history(Decision, name, Decision.id > before)
            assert len({(each.kind, each.subject) for each in made}) == len(made)
            for decision in made:
                assert_is_about_what_was_seen(records, decision, then, words)

    def intrude(self):
        """A colleague's clone or copy runs, with the same PostGIS and maybe the same store."""
        site, root = self.site, self.site.root.with_name("second")
        shutil.rmtree(root, ignore_errors=True)
        left_out = self.rng.choice([(), (".spatial-assets", "published")])
        shutil.copytree(site.root, root, ignore=shutil.ignore_patterns(*left_out))
        second = Site(root, **site.settings)
        second.layers = {self.exported: site.layers[self.exported] | {"exports": ["postgis"]}}
        if self.rng.random() < 0.5 and f"{self.exported}.parquet" in site.published():
            second.settings["store"] = str(site.root / "published")
        second.deliver(self.exported, town.stations(45).assign(docks=-1).to_crs(4326))

        before = site.published(), self.table()
        second.settle(status=None)
        second.cli("recall", self.exported, status=None)
        second.settle(status=None)
        assert (site.published(), self.table()) == before

    def table(self):
        comment = f"obj_description('{self.exported}'::regclass)"
        return query(self.site.settings["postgis"], f"SELECT *, {comment} FROM {self.exported}")

    def happen(self):
        rng, site = self.rng, self.site
        source, layer = rng.choice(self.sources), rng.choice(list(site.layers))
        kept = ["postgis"] if layer == self.exported else []
        events = [
            lambda: self.deliver(source),
            lambda: self.deliver(source, rng.choice(FAULTS)),
            lambda: self.deliver(source, rng.choice(FAULTS)),
            # The same rows in other bytes. An index that ran backwards would be a column.
            lambda: self.send(source, self.latest[source][::-1].reset_index(drop=True)),
            lambda: self.file_of(source).write_bytes(rng.choice(self.sent[source])),
            lambda: self.decide("recall", source),
            lambda: self.decide("recall", rng.choice([source, layer])),
            lambda: self.decide("accept", source, "--only", rng.choice(["delivery", "recall"])),
            lambda: self.decide("repair", source, "--crs", "3857"),
            lambda: site.configure(**{layer: {"max_loss": rng.choice([0.4, 0.6, None])}}),
            self.decide_late,
            self.decide_late,
            self.decide_late,
            self.intrude,
            self.rename,
            lambda: self.correct(source),
            lambda: site.configure(**{layer: {"exports": rng.choice([[*kept, "gpkg"], kept])}}),
            lambda: site.configure(**{layer: {"export_crs": rng.choice([27700, 3857, None])}}),
            lambda: site.configure(**{source: {"quarantine_up_to": rng.choice([0.05, None])}}),
            lambda: (site.root / "published" / f"{layer}.parquet").unlink(missing_ok=True),
            lambda: site.step(layer),
            lambda: self.check_only(layer),
        ]
        rng.choice(events)()

    def check_only(self, layer):
        with suppress(ConfigError):  # it has no version yet
            assert audit(self.site.project, layer)[1].passed

    def catch_up(self):
        """By `run` or by the sensors. The other must then find nothing left to do."""
        site, daemon, before = self.site, self.daemon, self.site.states()
        if self.rng.random() < 0.5:
            site.settle(status=None)
            worked_on = site.stepped
            assert daemon.come_to_rest(daemon.take_steps) == []
        else:
            worked_on = set().union(*daemon.come_to_rest(daemon.take_steps))
            site.settle(status=None)
            assert site.stepped == set()
        status = site.status()
        after = {name: layer["state"] for name, layer in status["layers"].items()}
        assert {name for name, state in before.items() if state == "stale"} <= worked_on
        assert "stale" not in after.values(), status
        assert all(
            bool(layer["reason"]) == (layer["state"] != "ok") for layer in status["layers"].values()
        )
        assert [incident for incident in status["incidents"] if incident["kind"] == "failure"] == []
        assert_catalog_is_true(site)
        self.read_status()
        return after


def assert_is_about_what_was_seen(records, decision, then, words):
    name = decision.layer
    if decision.kind == DecisionKind.ACCEPT:
        rejection = records.whole(ValidationRecord, then.validated[name].id)
        shown = Report.from_dict(rejection.report).findings
        assert decision.subject == rejection.subject
        assert set(decision.detail["findings"]) <= set(shown)
    elif decision.kind == DecisionKind.REPAIR:
        assert decision.subject == then.arrived[name].source_hash
    elif decision.kind == DecisionKind.RECALL:
        named, recalled = (records.version(name, each) for each in (words[-1], decision.subject))
        assert recalled.checksum == named.checksum or recalled.has_reading_of(named)
    else:
        assert any(recall.subject == words[3] for recall in then.recalls)


def assert_nothing_came_from_a_recalled_version(project):
    with project.ledger.read() as records:
        kinds = Decision.kind.in_([DecisionKind.RECALL, DecisionKind.REINSTATE])
        names = project.config.layers
        decisions = sorted(
            (d for n in names for d in records.history(Decision, n, kinds)), key=lambda d: d.id
        )
        for publication in (each for name in names for each in records.history(Publication, name)):
            version = records.version(publication.layer, publication.version)
            then = {
                f"{d.layer}@{d.subject}": d.kind
                for d in decisions
                if d.decided_at < publication.published_at
            }
            assert DecisionKind.RECALL not in {
                then.get(key) for key in (version.key, *version.ancestors)
            }


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow_cases
def test_every_route_agrees_and_the_end_equals_a_fresh_build(site, postgres, tmp_path, seed):
    site.settings["postgis"] = postgres.new_database(postgis=True)
    with dg.DagsterInstance.ephemeral() as instance:
        history = History(site, seed, instance)
        history.catch_up()
        for _ in range(EVENTS):
            history.happen()
            if history.rng.random() < 0.4:
                history.catch_up()
        for name in history.sources:
            history.deliver(name)
        states = history.catch_up()
        for name in (name for name in site.project.lineage.order if states[name] != "ok"):
            for incident in site.status()["incidents"]:  # it may repeat a recalled version
                if incident["layer"] == name and "subject" in incident:
                    options = [f"--{key}={value}" for key, value in incident["subject"].items()]
                    history.decide("accept", name, *options)
            states = history.catch_up()

    assert_nothing_came_from_a_recalled_version(site.project)
    assert (set(states.values()), site.status()["incidents"]) == ({"ok"}, [])
    fresh = Site(tmp_path / "fresh")
    for name, layer in site.layers.items():
        own = {key: layer.get(key) for key in ("measure", "nearest", "key", "corrections")}
        source = str(history.file_of(name)) if name in history.sources else None
        fresh.layers[name] = {k: v for k, v in (own | {"source": source}).items() if v}
    fresh.configure()
    fresh.settle()
    assert len(history.table()) == len(site.read(history.exported))
    assert fresh.versions() == site.versions()
    assert fresh.published().items() <= site.published().items()
