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
    if not path.stat().st_size:
        return np.empty(0, dtype)
    return np.asarray(np.memmap(path, dtype, mode="r"))


def load(folder: Path | None, extent: Extent | None) -> Footprint:
    """Without its files, its extent still shows a layer that has left its place."""
    none = np.empty(0, np.uint64)
    if folder is None:
        return Footprint(none, none, extent, np.empty(0, object), none)
    firsts, centres = (mapped(folder / name, "<u8") for name in (FIRSTS, CENTRES))
    vertices = mapped(folder / VERTICES, "<u8") if (folder / VERTICES).exists() else none
    return Footprint(firsts, centres, extent, sketch_in(folder), vertices)


def sketch_in(folder: Path) -> Geometries:
    return np.asarray(shapely.get_parts(shapely.from_wkb((folder / SKETCH).read_bytes())))


def vertices_in(folder: Path) -> Marks:
    """Stored format 1 has only the first vertices, and those that its sketch kept."""
    if (folder / VERTICES).exists():
        return np.fromfile(folder / VERTICES, "<u8")
    kept = to_marks(shapely.get_coordinates(sketch_in(folder)).T)
    marks = np.concatenate([spread(mapped(folder / FIRSTS, "<u8"), MOST_FIRSTS), kept])
    return np.unique(marks[marks != NOWHERE])


def carry_over(baseline: Footprint, kept: Footprint, folder: Path) -> None:
    """Keep the marks of displaced rows that were set aside, or next time they would look new."""
    for name, before, now in (
        (FIRSTS, baseline.firsts, kept.firsts),
        (CENTRES, baseline.centres, kept.centres),
    ):
        with (folder / name).open("ab") as file:
            file.write(differences(before, now)[1].tobytes())


def is_complete(file: Path, rows: int) -> bool:
    if file.name == SKETCH:
        return shapely.from_wkb(file.read_bytes(), on_invalid="ignore") is not None
    marks, rest = divmod(file.stat().st_size, np.uint64().itemsize)
    return marks >= rows and not rest
