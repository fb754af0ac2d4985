"""A footprint on disk. It is written row by row, and mapped into memory only when needed."""

from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from spatial_assets.geo.footprint import NOWHERE, Footprint, Marks, differences, to_marks
from spatial_assets.geo.geometry.arrays import Geometries, spread
from spatial_assets.geo.geometry.extent import Extent

FIRSTS, CENTRES, SKETCH = "firsts.u64", "centres.u64", "sketch.wkb"
FILES = (FIRSTS, CENTRES, SKETCH)
VERTICES = "vertices.u64"
MOST_FIRSTS = 2**16


def mapped(path: Path, dtype: str) -> NDArray[Any]:
    """Return a file as a read-only array that is mapped into memory. The file may be empty."""
    if not path.stat().st_size:
        return np.empty(0, dtype)
    return np.asarray(np.memmap(path, dtype, mode="r"))


def load(folder: Path | None, extent: Extent | None) -> Footprint:
    """Return the footprint that is stored in `folder`.

    With no folder, the footprint has only its extent, which can still show that a layer has left
    its place.
    """
    none = np.empty(0, np.uint64)
    if folder is None:
        return Footprint(none, none, extent, np.empty(0, object), none)
    firsts, centres = (mapped(folder / name, "<u8") for name in (FIRSTS, CENTRES))
    vertices = mapped(folder / VERTICES, "<u8") if (folder / VERTICES).exists() else none
    return Footprint(firsts, centres, extent, sketch_in(folder), vertices)


def sketch_in(folder: Path) -> Geometries:
    """Return the simplified sample of features that a version's folder keeps for maps."""
    return np.asarray(shapely.get_parts(shapely.from_wkb((folder / SKETCH).read_bytes())))


def vertices_in(folder: Path) -> Marks:
    """Return the marks of the sample of vertices that a version's folder keeps.

    Stored format 1 has no such sample, so first vertices and the sketch's vertices stand in.
    """
    if (folder / VERTICES).exists():
        return np.fromfile(folder / VERTICES, "<u8")
    kept = to_marks(shapely.get_coordinates(sketch_in(folder)).T)
    marks = np.concatenate([spread(mapped(folder / FIRSTS, "<u8"), MOST_FIRSTS), kept])
    return np.unique(marks[marks != NOWHERE])


def carry_over(baseline: Footprint, kept: Footprint, folder: Path) -> None:
    """Append to the files in `folder` the baseline's marks that `kept` lacks.

    This keeps the marks of displaced rows that were set aside. Without them, those rows would look
    new the next time.
    """
    for name, before, now in (
        (FIRSTS, baseline.firsts, kept.firsts),
        (CENTRES, baseline.centres, kept.centres),
    ):
        with (folder / name).open("ab") as file:
            file.write(differences(before, now)[1].tobytes())


def is_complete(file: Path, rows: int) -> bool:
    """Whether a footprint's file is whole: a sketch that parses, or at least `rows` marks."""
    if file.name == SKETCH:
        return shapely.from_wkb(file.read_bytes(), on_invalid="ignore") is not None
    marks, rest = divmod(file.stat().st_size, np.uint64().itemsize)
    return marks >= rows and not rest
