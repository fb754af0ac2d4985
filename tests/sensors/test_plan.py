"""States and plans, as plain functions of a graph and the ledger's books."""

from resources.ledger.books import Books
from resources.ledger.tables import Version
from sensors.lineage import Lineage
from sensors.plan import rebuild_plan
from sensors.standing import Standing

DIAMOND = Lineage({"a": (), "x": (), "b": ("a",), "c": ("a", "x"), "d": ("b", "c"), "y": ("x",)})


def standing(recalled=(), unbuilt=(), **ancestors):
    served = {
        name: Version(layer=name, version="1", ancestors=ancestors.get(name, []))
        for name in DIAMOND.parents
        if name not in unbuilt
    }
    return Standing(DIAMOND, Books(served, {}, {}, {}, {}, {}, frozenset(recalled), []), str)


def test_contamination_follows_versions_and_risk_follows_the_graph():
    frozen = standing(["a@1"], b=["a@1"], c=["a@0"], d=["b@0", "a@0"]).frozen
    assert frozen == {"a": "recalled", "b": "contaminated", "c": "at_risk", "d": "at_risk"}


def test_layer_stays_contaminated_after_its_source_is_mended():
    assert standing(["a@0"], d=["b@0", "a@0"]).frozen == {"d": "contaminated"}


def test_plan_takes_all_descendants_in_order_and_nothing_else():
    plan = rebuild_plan(standing(), {"a"})
    assert (plan[0], sorted(plan[1:3]), plan[3:]) == ("a", ["b", "c"], ["d"])


def test_plan_stops_at_an_input_that_is_frozen_unbuilt_or_held():
    assert rebuild_plan(standing(["a@1"]), {"x"}) == ["x", "y"]
    assert rebuild_plan(standing(unbuilt=["x", "c"]), {"a"}) == ["a", "b"]
    assert rebuild_plan(standing(), {"x"}, held={"c", "d"}) == ["x", "y"]
