"""In any history `run`, `status` and the sensors agree, rest, and end as a fresh build would."""

import random
import string
from contextlib import suppress

import dagster as dg
import pytest
import shapely

from resources.errors import ConfigError
from resources.ledger.tables import Decision, DecisionKind, Publication
from spatial_assets.demo import town
from spatial_assets.lifecycle.audit import audit
from tests.support.catalog import assert_catalog_is_true
from tests.support.daemon import Daemon
from tests.support.site import Site

EVENTS = 16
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
        self.sources, self.graph = random_graph(self.rng)
        self.sent, self.latest = {name: [] for name in self.sources}, {}
        site.settings |= {"poll_every": "0s", "keep_versions": self.rng.choice([1, 2, 5])}
        site.configure(**self.graph)
        for name in self.sources:
            self.deliver(name)
        self.daemon = Daemon(site, instance)

    def send(self, name, layer):
        self.latest[name] = layer
        self.sent[name].append(town.deliver(layer, self.site.root / f"{name}.parquet").read_bytes())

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

    def happen(self):
        rng, site = self.rng, self.site
        source, layer = rng.choice(self.sources), rng.choice(list(self.graph))
        events = [
            lambda: self.deliver(source),
            lambda: self.deliver(source, rng.choice(FAULTS)),
            lambda: self.deliver(source, rng.choice(FAULTS)),
            lambda: self.send(source, self.latest[source][::-1]),  # the same rows in other bytes
            lambda: (site.root / f"{source}.parquet").write_bytes(rng.choice(self.sent[source])),
            lambda: self.decide("recall", source),
            lambda: self.decide("recall", rng.choice([source, layer])),
            lambda: self.decide("accept", source, "--only", rng.choice(["delivery", "recall"])),
            lambda: self.decide("repair", source, "--crs", "3857"),
            lambda: site.configure(**{layer: {"max_loss": rng.choice([0.4, 0.6, None])}}),
            lambda: site.configure(**{layer: {"exports": rng.choice([["gpkg"], None])}}),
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
        return after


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
def test_every_route_agrees_and_the_end_equals_a_fresh_build(site, tmp_path, seed):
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
            history.decide("accept", name, "--only", "delivery")  # it may repeat a recalled one
            states = history.catch_up()

    assert_nothing_came_from_a_recalled_version(site.project)
    assert (set(states.values()), site.status()["incidents"]) == ({"ok"}, [])
    fresh = Site(tmp_path / "fresh")
    sources = {name: {"source": str(site.root / f"{name}.parquet")} for name in history.sources}
    fresh.configure(**history.graph | sources)
    fresh.settle()
    assert fresh.versions() == site.versions()
    assert fresh.published().items() <= site.published().items()
