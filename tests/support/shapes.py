"""The one catalogue of test shapes, and strategies for random ones."""

import numpy as np
import shapely
from geopandas import GeoDataFrame
from hypothesis import strategies as st

BOWTIE = shapely.Polygon([(10, 50), (10.01, 50.01), (10.01, 50), (10, 50.01)])
SQUARE = shapely.box(10, 50, 10.01, 50.01)


def frame(geometries, crs=4326, **columns):
    return GeoDataFrame(
        columns or {"n": range(len(geometries))}, geometry=list(geometries), crs=crs
    )


def scatter(count, box, seed=0):
    """Points in degrees, at random within a box."""
    west, south, east, north = box
    return frame(
        shapely.points(
            np.random.default_rng(seed).uniform((west, south), (east, north), (count, 2))
        )
    )


def plots(count, box, seed=0):
    """Small irregular polygons in degrees."""
    rng = np.random.default_rng(seed)
    centres = shapely.get_coordinates(scatter(count, box, seed).geometry)
    angles = np.linspace(0, 2 * np.pi, 7, endpoint=False)
    spokes = rng.uniform(2e-4, 6e-4, (count, 7, 1)) * np.column_stack(
        [np.cos(angles), np.sin(angles)]
    )
    return frame(shapely.polygons(centres[:, None] + spokes))


def moved(layer, change):
    return layer.set_geometry(shapely.transform(layer.geometry.values, change), crs=layer.crs)


def swapped(layer):
    return moved(layer, lambda xy: xy[:, ::-1])


def relabelled(layer, crs):
    return layer.set_crs(crs, allow_override=True)


def spliced(layer, other, rows):
    """With `other`'s numbers in these rows, and the label unchanged."""
    geometries = layer.geometry.to_numpy().copy()
    geometries[rows] = other.geometry.to_numpy()[rows]
    return layer.set_geometry(geometries, crs=layer.crs)


@st.composite
def any_geometry(draw, origin=(0, 0), scale=1):
    """Of any type and dimension, valid or not. A coarse grid makes edges touch and cross."""
    suffix = draw(st.sampled_from(["", " Z", " M", " ZM"]))
    step = st.integers(0, 6)

    def vertex():
        numbers = [origin[0] + scale * draw(step), origin[1] + scale * draw(step)]
        return " ".join(map(str, numbers + [draw(step) for _ in suffix.strip()]))

    def several(make, least=1, most=3):
        return [make() for _ in range(draw(st.integers(least, most)))]

    def wrap(items):
        return f"({', '.join(items)})"

    def ring():
        vertices = several(vertex, 3, 7)
        return wrap([*vertices, vertices[0]])

    bodies = {
        "POINT": lambda: wrap([vertex()]),
        "LINESTRING": lambda: wrap(several(vertex, 2, 5)),
        "POLYGON": lambda: wrap(several(ring, 1, draw(st.sampled_from([1, 1, 3])))),
    }

    def text(depth=0):
        kind = draw(
            st.sampled_from(
                [
                    *bodies,
                    "POLYGON",
                    *(f"MULTI{k}" for k in bodies),
                    *["GEOMETRYCOLLECTION"] * (depth < 2),
                ]
            )
        )
        if draw(st.integers(0, 9)) == 0:
            return f"{kind}{suffix} EMPTY"
        if kind == "GEOMETRYCOLLECTION":
            return f"{kind}{suffix} {wrap(several(lambda: text(depth + 1)))}"
        body = (
            bodies[kind]() if kind in bodies else wrap(several(bodies[kind.removeprefix("MULTI")]))
        )
        return f"{kind}{suffix} {body}"

    return shapely.from_wkt(text())


def any_column(**where):
    return st.lists(st.none() | any_geometry(**where), max_size=8).map(
        lambda found: np.array(found, object)
    )
