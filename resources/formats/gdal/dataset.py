"""A delivery as it is handed to GDAL, and GDAL's errors as errors in that delivery."""

import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers.expat import ExpatError

import pyarrow as pa

from spatial_assets.resources import limits
from spatial_assets.resources.errors import Defect, DeliveryError
from spatial_assets.resources.formats.core.features import (
    undecodable,
)

Parser = Callable[[pa.Array], pa.Array]


@dataclass(frozen=True)
class Dataset:
    """A file made ready for GDAL."""

    path: Path
    name: str
    """What its publisher calls it."""
    size: int
    options: dict[str, str] = field(default_factory=dict)
    declared: int | None = None
    crs_is_default: bool = False
    denies_wgs84: bool = False
    """It names another CRS. GDAL falls back to WGS 84 if it cannot resolve that one."""
    untyped: bool = False
    """GML with no schema, read as text because GDAL's guesses clip and trim numbers."""
    has_one_layer: bool = False
    decode_from: str | None = None
    parsers: dict[int, Parser] = field(default_factory=dict)
    """For the columns, by position, that were turned to text so that GDAL would not round them."""
    repeated_geometries: dict[tuple[str, str], str] = field(default_factory=dict)
    """By layer and column, the GML properties that a feature has more than once."""
    notes: list[str] = field(default_factory=list)


@contextmanager
def failures(dataset: Dataset) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise undecodable(dataset.name, dataset.decode_from) from None
    except (OSError, ValueError, pa.ArrowException, sqlite3.Error, ExpatError) as error:
        reason = str(error).replace(str(dataset.path), dataset.name)
        if "Too large feature" in reason or "OGR_GEOJSON_MAX_OBJ_SIZE" in reason:
            reason = f"a feature is past the limit of {limits.VERTICES_PER_FEATURE:,} vertices"
        # GDAL gives no code for a file that ends too soon, so its words must tell.
        is_cut_off = re.search("cut off|beyond the end|Unterminated|premature", reason)
        defect = Defect.CUT_OFF if is_cut_off else Defect.OTHER
        raise DeliveryError(f"{dataset.name} cannot be read.", defect, detail=reason) from None
