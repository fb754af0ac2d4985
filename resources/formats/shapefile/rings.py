"""Tell a Shapefile's shells from its holes by how they nest, where their winding misled GDAL.

GDAL can do so itself (OGR_ORGANIZE_POLYGONS), but that is 50 times slower on a long coast with
many islands, and turns a hole that strays over its shell into land.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

_POLYGON, _MULTIPOLYGON = 3, 6
_HEADER = np.dtype([("order", "u1"), ("type", "<u4"), ("count", "<u4")])


def nested(wkb: pa.Array) -> pa.Array:
    """Return the WKB with shells and holes assigned by how the rings nest, where that is better.

    A feature changes only if it is invalid as GDAL read it, and the change makes it valid or gives
    it more holes.
    """
    rows = _with_several_rings(wkb)
    if not len(rows):
        return wkb

    shapes = shapely.from_wkb(wkb.take(rows).to_numpy(zero_copy_only=False), on_invalid="fix")
    # The commonest case by far: a polygon with one hole is right if the hole is the smaller.
    plain = (shapely.get_num_interior_rings(shapes) == 1) & (shapely.area(shapes) > 0)
    rows, shapes, mended = rows[~plain], shapes[~plain], {}

    for suspect in _suspects(shapes):
        shape = shapes[suspect]
        if shape.is_valid:
            continue
        renested = _renested(shape)
        if renested.is_valid or _holes(renested) > _holes(shape):
            mended[rows[suspect]] = shapely.to_wkb(renested, flavor="iso", byte_order=1)

    if not mended:
        return wkb
    return pa.array([mended.get(row, old) for row, old in enumerate(wkb.to_pylist())], wkb.type)


def _holes(shape: shapely.Geometry) -> int:
    return int(shapely.get_num_interior_rings(shapely.get_parts(shape)).sum())


def _with_several_rings(wkb: pa.Array) -> np.ndarray:
    """Return the rows that are multi-polygons, or polygons with a hole."""
    heads = pc.binary_slice(wkb, 0, _HEADER.itemsize).fill_null(bytes(_HEADER.itemsize))
    headers = np.frombuffer(heads.buffers()[2] or b"", _HEADER, len(wkb))
    kinds = headers["type"] % 1000
    return np.flatnonzero((kinds == _MULTIPOLYGON) | (kinds == _POLYGON) & (headers["count"] > 1))


def _suspects(shapes: np.ndarray) -> np.ndarray:
    """Return the positions of the shapes in which a ring's role disagrees with its nesting.

    A hole should start within an odd number of its shape's other rings, and a shell within an even
    number.
    """
    parts, shape_of = shapely.get_parts(shapes, return_index=True)
    rings, part_of = shapely.get_rings(parts, return_index=True)
    owners, is_hole = shape_of[part_of], np.diff(part_of, prepend=-1) == 0
    outer, inner = _boxed_pairs(rings, owners)
    holders, holder_of = np.unique(outer, return_inverse=True)
    shapely.prepare(areas := shapely.polygons(rings[holders]))
    within = shapely.intersects(areas[holder_of], shapely.get_point(rings[inner], 0))
    depths = np.bincount(inner[within], minlength=len(rings))
    return np.unique(owners[depths % 2 != is_hole])


def _boxed_pairs(rings: np.ndarray, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs of one owner's rings in which the first one's box holds the second's."""
    boxes = np.nan_to_num(shapely.bounds(rings), posinf=0, neginf=0)
    west, south, east, north = boxes.T
    # Each owner gets a strip of its own, or overlapping features would make the pairs quadratic.
    shift = owners * (2 * np.abs(boxes).max(initial=0) + 1)
    tree = shapely.STRtree(shapely.box(west + shift, south, east + shift, north))
    outer, inner = tree.query(tree.geometries)
    holds = (boxes[outer, :2] <= boxes[inner, :2]) & (boxes[outer, 2:] >= boxes[inner, 2:])
    kept = holds.all(axis=1) & (outer != inner) & (owners[outer] == owners[inner])
    return outer[kept], inner[kept]


def _renested(shape: shapely.Geometry) -> shapely.Geometry:
    """Return the shape rebuilt by how its rings nest, or unchanged if that cannot be told."""
    rings = shapely.get_rings(shapely.get_parts(shape))
    outer, inner = _boxed_pairs(rings, np.zeros(len(rings), int))
    try:
        # A ring may have a flaw of its own, such as a spike.
        areas = shapely.make_valid(shapely.polygons(rings), method="structure")
        shapely.prepare(areas)
        within = shapely.covers(areas[outer], areas[inner])
    except shapely.errors.GEOSException:
        return shape

    outer, inner = outer[within], inner[within]
    depths = np.bincount(inner, minlength=len(rings))
    shells = np.flatnonzero(depths % 2 == 0).tolist()
    holes: dict[int, list[shapely.LinearRing]] = {shell: [] for shell in shells}
    for shell, hole in zip(outer, inner, strict=True):
        if shell in holes and depths[hole] == depths[shell] + 1:
            holes[shell].append(rings[hole])
    if len(holes) + sum(map(len, holes.values())) != len(rings):  # some rings repeat, or cross
        return shape

    polygons = [shapely.polygons(rings[shell], own or None) for shell, own in holes.items()]
    return polygons[0] if len(polygons) == 1 else shapely.multipolygons(polygons)
