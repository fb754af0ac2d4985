"""A footprint on disk. It is written row by row, and mapped into memory only when needed."""

from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from checks.crs.footprint import Footprint, differences
from checks.geometry.extent import Extent

FIRSTS, CENTRES, SKETCH = "firsts.u64", "centres.u64", "sketch.wkb"
FILES = (FIRSTS, CENTRES, SKETCH)


def mapped(path: Path, dtype: str) -> NDArray[Any]:
    if not path.stat().st_size:
        return np.empty(0, dtype)
    return np.asarray(np.memmap(path, dtype, mode="r"))


def load(folder: Path | None, extent: Extent | None) -> Footprint:
    """Without its files, its extent still shows a layer that has left its place."""
    if folder is None:
        return Footprint(
            np.empty(0, np.uint64), np.empty(0, np.uint64), extent, np.empty(0, object)
        )
    sketch = shapely.get_parts(shapely.from_wkb((folder / SKETCH).read_bytes()))
    return Footprint(
        mapped(folder / FIRSTS, "<u8"), mapped(folder / CENTRES, "<u8"), extent, sketch
    )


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
