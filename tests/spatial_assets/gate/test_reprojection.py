"""Geometry comes through reprojection covering the same ground."""

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from pyproj import Geod, Transformer

from spatial_assets.checks.core.survey import Flag
from spatial_assets.gate.reprojection import reproject
from spatial_assets.geo.densify import REFINEMENT, TOLERANCE_M
from spatial_assets.geo.geometry.wkb import Shapes
from spatial_assets.geo.proj.interpretation import Interpretation
from tests.support.shapes import any_column

GEOD = Geod(ellps="WGS84")


def placed(geometry, crs, *, make_valid=False, edges=None, **frame):
    geometry = shapely.from_wkt(geometry) if isinstance(geometry, str) else geometry
    result = reproject(
        Shapes.of(np.array([geometry])),
        Interpretation(f"EPSG:{crs}", **frame),
        None,
        make_valid=make_valid,
        edges=edges,
    )
    return result.shapes.geometries()[0], Flag(int(result.flags[0]))


def area_km2(geometry):
    return (
        abs(GEOD.geometry_area_perimeter(shapely.orient_polygons(geometry.segmentize(0.5)))[0])
        / 1e6
    )


@settings(max_examples=200)
@given(any_column(origin=(600_000, 5_300_000), scale=10))
def test_result_is_that_of_plain_shapely_and_pyproj_on_every_type(geometries):
    result = reproject(Shapes.of(geometries), Interpretation("EPSG:32633"), None, make_valid=False)
    ours = result.shapes.geometries()
    transform = Transformer.from_crs(32633, 4326, always_xy=True).transform
    plain = shapely.transform(geometries, transform, interleaved=False)
    untouched = result.flags & (Flag.MADE_VALID | Flag.DENSIFIED) == 0
    np.testing.assert_allclose(
        shapely.get_coordinates(ours[untouched]),
        shapely.get_coordinates(plain[untouched]),
        rtol=0,
        atol=1e-9,
    )
    extra = [
        shapely.get_coordinates(g[untouched], include_z=True, include_m=True)[:, 2:]
        for g in (ours, geometries)
    ]
    np.testing.assert_array_equal(*extra)
    present = ~shapely.is_missing(geometries)
    assert (result.flags & Flag.INVALID == 0)[present].tolist() == shapely.is_valid(
        ours[present]
    ).tolist()
    assert shapely.is_valid(ours[shapely.is_valid(geometries)]).all()


def test_polygon_across_the_antimeridian_is_split():
    reef, flags = placed(shapely.box(800_000, 8_130_000, 840_000, 8_160_000), 32760)
    assert Flag.SPLIT in flags
    assert (len(reef.geoms), reef.is_valid) == (2, True)
    assert reef.contains(shapely.Point(179.95, -16.75))
    assert not reef.intersects(shapely.Point(0, -16.75))
    assert area_km2(reef) == pytest.approx(1198, abs=1)


def test_hole_across_the_antimeridian_stays_a_hole():
    ring, _ = placed(
        "POLYGON ((178 0, -178 0, -178 4, 178 4, 178 0), (179 1, -179 1, -179 3, 179 3, 179 1))",
        4326,
    )
    assert (ring.area, ring.is_valid) == (12, True)


def test_line_across_the_antimeridian_keeps_its_direction_heights_and_measures():
    line, _ = placed("LINESTRING ZM (179 10 100 0, -179 12 200 50)", 4326)
    assert (
        line.wkt
        == "MULTILINESTRING ZM ((179 10 100 0, 180 11 150 25), (-180 11 150 25, -179 12 200 50))"
    )


def test_wrapped_polygon_is_split_where_it_crosses():
    box, _ = placed(shapely.box(170, 0, 200, 10), 4326, wrap=True)
    assert box.equals(shapely.box(170, 0, 180, 10) | shapely.box(-180, 0, -160, 10))


@pytest.mark.parametrize(
    "box",
    [
        (-180, -90, 180, 90),
        (-180, -90, 180, -60),
        (-179.9, -85, 179.9, 85),
        (-180, 0, 20, 10),
        (-179.99, -89.9, 179.99, -60),
        (-180, -60, 179.9999, 30),
    ],
)
def test_box_that_really_spans_the_globe_is_left_whole(box):
    assert placed(shapely.box(*box), 4326)[0].equals(shapely.box(*box))


@pytest.mark.parametrize(("east", "frame"), [(150, {}), (250, {"wrap": True})])
def test_wide_box_does_not_become_its_complement(east, frame):
    wide, flags = placed(shapely.box(east - 280 + 50 * bool(frame), 20, east, 60), 4326, **frame)
    assert (wide.area, Flag.AMBIGUOUS_EDGE in flags) == (9200 if frame else 11200, False)


def test_track_crosses_by_a_step_like_its_others():
    track, flags = placed("LINESTRING (150 5, 170 5, -165 5, -150 5)", 4326)
    assert (track.length, flags) == (60, Flag.SPLIT)


@pytest.mark.parametrize(
    "wkt", ["LINESTRING (140 35, -120 35)", "POLYGON ((140 1, -120 1, -120 10, 140 10, 140 1))"]
)
def test_edge_that_may_run_either_way_waits_for_a_setting(wkt):
    assert Flag.AMBIGUOUS_EDGE in placed(wkt, 4326)[1]
    for edges, span in (("straight", 260), ("shortest", 100)):
        result, flags = placed(wkt, 4326, edges=edges)
        assert (result.area / 9 or result.length, Flag.AMBIGUOUS_EDGE in flags) == (span, False)
        assert placed(result, 4326) == (result, Flag(0))  # as a layer below will find it


@pytest.mark.parametrize(("edges", "geod"), [("spherical", Geod(a=1, f=0)), ("geodesic", GEOD)])
def test_edge_on_the_globe_follows_its_great_circle(edges, geod):
    there, _ = placed("LINESTRING Z (-74 40.7 0, 2.35 48.85 100)", 4326, edges=edges)
    back, _ = placed("LINESTRING (2.35 48.85, -74 40.7)", 4326, edges=edges)
    on_the_way = shapely.points(geod.npts(-74, 40.7, 2.35, 48.85, 50))
    assert shapely.distance(on_the_way, there).max() < 1e-5
    assert there.equals(back)
    assert (np.diff(shapely.get_coordinates(there, include_z=True)[:, 2]) > 0).all()


def test_spherical_polygon_may_cross_the_antimeridian_or_ring_a_pole():
    for wkt in (
        "POLYGON ((140 0, -120 0, -120 30, 140 30, 140 0))",
        "POLYGON ((0 70, 120 70, -120 70, 0 70))",
    ):
        result, _ = placed(wkt, 4326, edges="geodesic")
        true_km2 = abs(GEOD.geometry_area_perimeter(shapely.from_wkt(wkt))[0]) / 1e6
        assert result.is_valid
        assert area_km2(result) == pytest.approx(true_km2, rel=1e-5)


def test_world_wide_box_in_web_mercator_is_left_whole():
    world, _ = placed(shapely.box(-20_037_508.34, -1e7, 20_037_508.34, 1e7), 3857)
    assert world.is_valid
    assert world.contains(shapely.MultiPoint([(0, 0), (179, 0), (-179, 0)]))


@pytest.mark.parametrize(("crs", "pole"), [(6932, -90), (6931, 90)])
def test_polygon_round_a_pole_covers_it(crs, pole):
    square = shapely.affinity.rotate(shapely.box(-5e5, -4e5, 5e5, 6e5), 10)
    cap, _ = placed(square, crs)
    assert (cap.geom_type, cap.is_valid) == ("Polygon", True)
    assert cap.contains(
        shapely.MultiPoint([(lon, pole * 0.99) for lon in (-179.9, -90, 0, 90, 179.9)])
    )
    assert area_km2(cap) == pytest.approx(1e6, rel=1e-4)  # the projection is equal-area


def test_long_edge_follows_its_curve_and_keeps_a_close_hole_inside():
    shell = shapely.box(560_000, 6_600_000, 600_000, 6_620_000)
    forest, flags = placed(shell - shapely.box(579_000, 6_619_000, 581_000, 6_619_999.5), 25832)
    assert (flags, forest.is_valid, len(forest.interiors)) == (Flag.DENSIFIED, True, 1)
    back = shapely.transform(
        forest.exterior.segmentize(1e-3),
        Transformer.from_crs(4326, 25832, always_xy=True).transform,
        interleaved=False,
    )
    strays = shapely.distance(shapely.points(back.coords), shell.exterior)
    x = np.array(back.coords)[:, 0]
    assert strays[(x > 560_010) & (x < 599_990)].max() < TOLERANCE_M / REFINEMENT
    assert strays.max() < TOLERANCE_M


def test_neighbours_still_share_a_densified_edge():
    south, north = (
        placed(shapely.box(500_000, y, 590_000, y + 50_000), 25832)[0]
        for y in (6_500_000, 6_550_000)
    )
    assert shapely.coverage_is_valid([south, north])
    assert (south | north).geom_type == "Polygon"


def test_hole_that_touches_its_shell_is_not_blamed_on_the_publisher():
    for y, inwards in ((6_600_000, 50), (6_600_300, -50)):
        hole = [(560_170, y), (560_150, y + inwards), (560_200, y + inwards)]
        result, flags = placed(
            shapely.Polygon(shapely.box(560_000, 6_600_000, 560_500, 6_600_300).exterior, [hole]),
            25832,
        )
        assert result.is_valid
        assert Flag.INVALID not in flags


def test_repair_keeps_measures():
    mended, flags = placed(
        "POLYGON ZM ((1 1 1 1, 2 2 2 2, 2 1 3 3, 1 2 4 4, 1 1 1 1))", 4326, make_valid=True
    )
    assert (flags, mended.is_valid) == (Flag.MADE_VALID, True)
    assert np.isfinite(shapely.get_coordinates(mended, include_z=True, include_m=True)).all()


@pytest.mark.parametrize(
    ("wkt", "crs"),
    [
        ("LINESTRING (1 1, nan 2, 3 3)", 4326),
        ("POINT (inf 5)", 32633),
        ("POINT (1e30 1e30)", 32633),
        ("POINT (3e7 0)", 3857),
        ("POINT (10 91)", 4258),
    ],
)
def test_numbers_with_no_place_on_earth_are_impossible(wkt, crs):
    with np.errstate(invalid="ignore"):
        assert placed(wkt, crs) == (None, Flag.IMPOSSIBLE)
