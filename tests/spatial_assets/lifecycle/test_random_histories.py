"""Any graph, through any run of deliveries, recalls and repairs, ends as a fresh build would."""

import random
from contextlib import suppress

import pytest

from resources.errors import ConfigError
from resources.ledger.tables import Decision, DecisionKind, Publication
from sensors.plan import overdue, rebuild_plan
from spatial_assets.demo import town
from spatial_assets.lifecycle import decisions, repairs
from spatial_assets.lifecycle.refresh import refresh
from tests.support.site import Site

SOURCES = ("a", "b")


def random_graph(rng):
    """Always with a diamond: two layers on `a` that meet again."""
    layers = {
        "c": {"measure": "a"},
        "d": {"nearest": {"left": "a", "right": "b"}},
        "e": {"nearest": {"left": "c", "right": "d"}},
    }
    for name in "fg"[: rng.randint(0, 2)]:
        left, right = rng.sample([*SOURCES, *layers], 2)
        layers[name] = rng.choice([{"measure": left}, {"nearest": {"left": left, "right": right}}])
    return layers


def catch_up(project, delivered):
    """The planner's loop, as the sensors turn it, without Dagster's cost for each run."""
    seeds = set(delivered)
    for _ in range(5):
        standing = project.standing()
        plan = rebuild_plan(standing, seeds | overdue(standing).keys())
        if not plan:
            return
        failed, seeds = set(), set()
        for name in plan:
            if (
                failed.intersection(project.lineage.parents[name])
                or not refresh(project, name).succeeded
            ):
                failed.add(name)
    pytest.fail("The planner does not come to rest")


def assert_nothing_came_from_a_recalled_version(project):
    with project.ledger.read() as records:
        recalls = [
            d
            for name in SOURCES
            for d in records.history(Decision, name)
            if d.ruling == DecisionKind.RECALL
        ]
        for name in project.config.layers:
            for publication in records.history(Publication, name):
                version = records.version(name, publication.version)
                recalled = {
                    f"{d.layer}@{d.subject}"
                    for d in recalls
                    if d.decided_at < publication.published_at
                }
                assert recalled.isdisjoint([version.key, *version.ancestors])


@pytest.mark.parametrize("seed", range(8))
def test_end_state_equals_a_fresh_build(tmp_path, seed):
    rng = random.Random(seed)
    site, graph = Site(tmp_path / "site"), random_graph(rng)
    site.configure(**{name: {"source": f"{name}.parquet"} for name in SOURCES}, **graph)
    project = site.project
    sent = {name: [] for name in SOURCES}

    def deliver(name, kind):
        if kind == "again" and sent[name]:
            (site.root / f"{name}.parquet").write_bytes(rng.choice(sent[name]))
            return
        layer = town.stations(40).sample(rng.randint(30, 40), random_state=rng.randrange(10**6))
        layer = layer.assign(docks=rng.randrange(10**6))
        layer = town.mislabelled(layer, really=3857) if kind == "bad" else layer.to_crs(4326)
        sent[name].append(town.deliver(layer, site.root / f"{name}.parquet").read_bytes())

    for name in SOURCES:
        deliver(name, "good")
    catch_up(project, SOURCES)
    for _ in range(12):
        name, action = (
            rng.choice(SOURCES),
            rng.choice(["good", "bad", "again", "recall", "recall", "repair", "one step"]),
        )
        with suppress(ConfigError):
            if action == "recall":
                decisions.recall(project, name, since=None, who="chance")
            elif action == "repair":
                if project.ledger.books().judged[name].verdict == "out_of_domain":
                    repairs.repair(
                        project, name, crs="EPSG:3857", swap_axes=False, wrap=False, who="chance"
                    )
            elif action == "one step":
                refresh(project, rng.choice(list(project.config.layers)))
            else:
                deliver(name, action)
                refresh(project, name)
        if rng.random() < 0.4:
            catch_up(project, SOURCES)
    for name in SOURCES:
        catch_up(project, SOURCES)
        if name in project.standing().frozen:
            deliver(name, "good")
    site.cli("run", status=None)

    assert_nothing_came_from_a_recalled_version(project)
    assert {state for name, state in site.states().items() if name in graph} == {"ok"}
    assert [i for i in site.status()["incidents"] if i["kind"] != "rejection"] == []
    fresh = Site(tmp_path / "fresh")
    fresh.configure(
        **{name: {"source": str(site.root / "published" / f"{name}.parquet")} for name in SOURCES},
        **graph,
    )
    catch_up(fresh.project, SOURCES)
    assert fresh.published() == site.published()
