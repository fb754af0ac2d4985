import dagster as dg
import geopandas as gpd
import numpy as np
import pytest
import shapely

from spatial_assets.demo import town
from tests.support.daemon import Daemon

STATIONS = town.stations(90).assign(n=range(90))[["n", "geometry"]]
PARTS = {"south": STATIONS[:30], "north": STATIONS[30:60], "east": STATIONS[60:]}


def publishers(site, *late, **settings):
    for name, frame in PARTS.items():
        site.configure(**{name: {"source": f"incoming/{name}.gpkg"}})
        if name not in late:
            site.deliver(name, frame)
    site.configure(all={"union": [*PARTS], **settings}, sizes={"measure": "all"})


def origins(site):
    return site.read("all")["origin"].value_counts(sort=False).to_dict()


def test_columns_are_aligned_by_name_and_each_row_has_its_origin(site):
    site.deliver("b", PARTS["south"].assign(note=None, depth=1))
    site.deliver(
        "a",
        PARTS["north"].to_crs(3857).rename(columns={"n": "N"}).assign(depth=0.5, note=7, own="x"),
    )
    site.configure(both={"union": ["b", "a"]})
    site.settle()
    both = site.read("both")
    assert [*both.columns] == ["n", "note", "depth", "own", "origin", "geometry"]
    assert both["n"].tolist() == [*range(60)]
    assert both.iloc[[0, -1]][["depth", "origin"]].values.tolist() == [[1, "b"], [0.5, "a"]]
    assert (both["own"].count(), both["note"].sum()) == (30, 210)
    assert both.to_crs(27700).distance(STATIONS[:60]).max() < 0.01


def test_origin_is_the_unions_own_in_a_union_of_unions(site):
    publishers(site)
    site.configure(pair={"union": ["south", "north"]}, all={"union": ["pair", "east"]})
    site.settle()
    assert origins(site) == {"pair": 60, "east": 30}
    assert site.read("all")["origin_1"][0] == "south"


def test_column_of_two_kinds_is_refused_by_name(site):
    publishers(site)
    site.deliver("east", PARTS["east"].assign(n="x"))
    assert 'column "n" is int64 in south and string in east' in site.settle(status=2)
    assert "all.parquet" not in site.published()


def test_small_part_on_another_continent_is_no_stray(site):
    far = gpd.GeoDataFrame({"n": [1]}, geometry=[shapely.Point(151.2, -33.9)], crs=4326)
    site.deliver("home", town.stations(2000))
    site.deliver("far", far, near="Sydney, AU")
    site.configure(both={"union": ["home", "far"]})
    site.settle()
    assert len(site.read("both")) == 2001


def test_union_waits_for_every_part_by_default(site):
    publishers(site, "north")
    assert "all: Its input north has no published version yet" in site.settle(status=2)
    assert "all.parquet" not in site.published()


def test_late_publisher_does_not_hold_up_the_rest_and_is_named(site):
    publishers(site, "north", allow_missing=True)
    assert "all: 2 of 3 current. Not current: north (never built)." in site.cli("run", status=2)
    assert origins(site) == {"south": 30, "east": 30}
    assert site.states()["sizes"] == "ok"
    site.deliver("north", PARTS["north"])
    assert "3 of 3 current" in site.settle()
    assert origins(site) == {"south": 30, "north": 30, "east": 30}

    site.deliver("east", town.mislabelled(PARTS["east"], really=3857))
    site.deliver("south", PARTS["south"][:25], expected_every="0s")
    assert "1 of 3 current. Not current: south (overdue), east (rejected)." in site.settle(status=1)
    assert origins(site) == {"south": 25, "north": 30, "east": 30}
    parts = site.status()["layers"]["all"]["parts"]
    assert parts == {"total": 3, "not_current": {"south": "overdue", "east": "rejected"}}


@pytest.mark.parametrize("allow_missing", [False, True])
@pytest.mark.slow_cases
def test_recalling_a_part_contaminates_the_union(site, allow_missing):
    publishers(site, allow_missing=allow_missing)
    site.settle()
    site.deliver("east", PARTS["east"][:20])
    site.settle()
    site.cli("recall", "east")
    assert [site.states()[name] for name in ("all", "sizes")] == ["contaminated"] * 2
    site.settle()
    assert origins(site)["east"] == 30
    site.cli("recall", "east", "--version", site.versions()["east"])
    site.settle(status=1)
    assert site.states()["all"] == "contaminated"


def test_sensors_come_to_rest_without_a_part_and_keep_the_check_current(site):
    def finding():
        last = [check for check in daemon.checks if check.check_name == "parts_current"][-1]
        return last.passed, last.metadata["finding"].value

    site.settings["poll_every"] = "0s"
    publishers(site, "north", allow_missing=True)
    with dg.DagsterInstance.ephemeral() as instance:
        daemon = Daemon(site, instance)
        daemon.come_to_rest()
        assert origins(site) == {"south": 30, "east": 30}
        assert finding() == (False, "2 of 3 current. Not current: north (never built).")
        site.deliver("north", PARTS["north"])
        assert daemon.come_to_rest() == [{"north"}, {"all"}, {"sizes"}]
        assert finding() == (True, "3 of 3 current.")
        site.deliver("east", town.mislabelled(PARTS["east"], really=3857))
        daemon.come_to_rest(daemon.take_steps)
        assert finding() == (False, "2 of 3 current. Not current: east (rejected).")


def test_parts_delivered_in_one_crs_meet_other_layers_exactly(site):
    x, y = (np.mgrid[0:6, 0:6].reshape(2, -1) * 700.0) + [[356_000], [5_645_000]]
    blocks = gpd.GeoDataFrame(
        {"n": range(36)}, geometry=shapely.box(x, y, x + 700, y + 700), crs=25832
    )
    site.deliver("west", blocks[:18])
    site.deliver("east", blocks[18:])
    site.deliver("city", gpd.GeoDataFrame(geometry=[shapely.box(*blocks.total_bounds)], crs=25832))
    join = {"left": "blocks", "right": "city", "predicate": "within"}
    site.configure(blocks={"union": ["east", "west"]}, inside={"join": join})
    site.settle()
    assert len(site.read("inside")) == 36


def test_repeated_key_is_traced_to_its_layers_and_a_part_can_then_be_dropped(site):
    publishers(site, key="n")
    site.settle()
    site.deliver("east", PARTS["east"].assign(n=[3, *range(61, 90)]))
    output = " ".join(site.cli("run", status=1).split())
    assert "They are in south, east." in output
    site.configure(all={"union": ["south", "north"]})
    site.settle()
    assert origins(site) == {"south": 30, "north": 30}
