import shapely

from tests.support.shapes import frame


def test_repair_that_makes_ground_of_a_hole_says_so(site):
    plot, hole = shapely.box(10, 50, 10.01, 50.01), shapely.box(10.02, 50, 10.03, 50.01)
    bow = shapely.Polygon([(10, 50), (10.01, 50.01), (10.01, 50), (10, 50.01)])
    shapes = [plot, bow, shapely.Polygon(plot.exterior, [hole.exterior])]
    site.deliver("plots", frame(shapes), invalid="repair")
    assert "In 1 feature (row 3), a hole lay outside its outline" in " ".join(
        site.cli("run").split()
    )
    assert site.read("plots").geometry[2].equals(plot | hole)
