"""Layers that were delivered in one CRS relate exactly as they do in it."""

import geopandas
import numpy as np
import pytest
import shapely

from tests.support.shapes import BOWTIE, frame, scatter

WEST, SOUTH, SIDE = 356_000, 5_640_000, 100
ORIGIN = (WEST, SOUTH)
DISTRICTS = frame(
    [shapely.box(x, SOUTH, x + 12 * SIDE, SOUTH + 12 * SIDE) for x in (WEST, WEST + 12 * SIDE)],
    25832,
    district=["west", "east"],
)
BLOCKS = frame(
    [
        shapely.box(x, y, x + SIDE, y + SIDE)
        for x in range(WEST, WEST + 24 * SIDE, SIDE)
        for y in range(SOUTH, SOUTH + 12 * SIDE, SIDE)
    ],
    25832,
    block=range(288),
)


def join(left, right="districts", predicate="within"):
    return {"join": {"left": left, "right": right, "predicate": predicate}}


def pairs(layer):
    return sorted(zip(layer.block, layer.district, strict=True))


def test_each_predicate_gives_what_it_does_in_the_delivered_crs(site):
    site.deliver("districts", DISTRICTS, ".shp")
    site.deliver("blocks", BLOCKS)
    predicates = ("within", "intersects", "touches")
    site.configure(**{each: join("blocks", predicate=each) for each in predicates})
    site.configure(holds=join("districts", "blocks", "contains"))
    site.configure(near={"nearest": {"left": "blocks", "right": "districts"}})
    site.settle()
    first_met = (
        geopandas.sjoin(BLOCKS, DISTRICTS).sort_values("index_right").drop_duplicates("block")
    )
    assert pairs(site.read("near")) == pairs(first_met)
    for each in predicates:
        assert pairs(site.read(each)) == pairs(geopandas.sjoin(BLOCKS, DISTRICTS, predicate=each))
    assert len(site.read("within")) == len(site.read("holds")) == 288


def test_it_holds_through_derived_layers_and_rows_that_were_repaired_or_set_aside(site):
    bowtie = shapely.transform(BOWTIE, lambda xy: (xy - (10, 50)) * 10_000 + ORIGIN).normalize()
    odd = frame([shapely.Point(0, 0), None, bowtie], 25832, block=[-1, -2, -3])
    blocks = geopandas.pd.concat([odd, BLOCKS], ignore_index=True)
    site.deliver("districts", DISTRICTS)
    site.deliver("blocks", blocks, invalid="repair", quarantine_up_to=0.01)
    (site.root / "mine.py").write_text("def odd(blocks):\n    return blocks[::-2]\n")
    site.configure(
        sized={"measure": "blocks"},
        some={"python": "mine:odd", "inputs": ["sized"]},
        all_within=join("sized"),
        some_within=join("some"),
    )
    site.settle()
    assert list(site.read("all_within").block) == [-3, *range(288)]
    assert list(site.read("some_within").block) == [*range(287, 0, -2), -3]


def test_it_holds_for_what_a_function_makes_in_that_crs(site):
    site.deliver("districts", DISTRICTS)
    BLOCKS.to_file(site.root / "grid.gpkg")
    read = f"geopandas.read_file({str(site.root / 'grid.gpkg')!r})"
    (site.root / "mine.py").write_text(f"import geopandas\ndef grid(_):\n    return {read}\n")
    site.configure(grid={"python": "mine:grid", "inputs": ["districts"]}, within=join("grid"))
    site.settle()
    assert len(site.read("within")) == 288


def test_layers_in_two_crss_are_joined_as_published(site):
    site.deliver("districts", DISTRICTS)
    site.deliver("blocks", BLOCKS.set_geometry(BLOCKS.centroid).to_crs(31466))
    site.configure(within=join("blocks"))
    site.settle()
    assert pairs(site.read("within")) == pairs(
        geopandas.sjoin(BLOCKS, DISTRICTS, predicate="within")
    )


def test_delivery_is_kept_while_a_layer_below_serves_what_was_made_from_it(site):
    site.settings["keep_versions"] = 1
    site.deliver("districts", DISTRICTS)
    site.deliver("blocks", BLOCKS)
    site.configure(sized={"measure": "blocks"})
    site.settle()
    site.deliver("blocks", BLOCKS[1:])
    site.step("blocks")
    assert len(list(site.root.glob(".spatial-assets/snapshots/blocks/*"))) == 2
    site.settle()
    assert len(list(site.root.glob(".spatial-assets/snapshots/blocks/*"))) == 1


@pytest.mark.parametrize("sides", [("points", "islands"), ("islands", "points")])
def test_scattered_multipolygons_are_joined_by_their_parts(site, sides):
    corners = np.random.default_rng(0).permutation(np.mgrid[0:20, 0:20].reshape(2, -1).T) / 20
    boxes = shapely.box(*np.add(corners, (10, 50)).T, *np.add(corners, (10.04, 50.04)).T)
    islands = frame(shapely.multipolygons(boxes.reshape(40, 10)), district=range(40))
    points = scatter(500, (10, 50, 11, 51)).rename(columns={"n": "block"})
    site.deliver("islands", islands)
    site.deliver("points", points)
    site.configure(both=join(*sides, "intersects"))
    site.settle()
    assert pairs(site.read("both")) == pairs(geopandas.sjoin(points, islands))


def test_join_that_explodes_stops_early_and_says_why(site):
    site.deliver("coast", frame([shapely.Point(10, 50).buffer(1, quad_segs=25_000)]))
    site.deliver("points", scatter(2000, (9.5, 49.5, 10.5, 50.5)))
    site.configure(both=join("coast", "points", "intersects"))
    said = " ".join(site.settle(status=1).split())
    assert "times the size of its inputs" in said
    assert "smaller shapes on the left" in said
    assert "cannot be accepted" in site.cli("accept", "both", status=2)


def test_it_holds_for_a_function_that_projects_its_input_back(site):
    site.deliver("districts", DISTRICTS)
    site.deliver("blocks", BLOCKS)
    (site.root / "mine.py").write_text("def grid(blocks):\n    return blocks[::-1].to_crs(25832)\n")
    site.configure(grid={"python": "mine:grid", "inputs": ["blocks"]}, within=join("grid"))
    site.settle()
    assert len(site.read("within")) == 288
