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
    """A file that is staged for GDAL, with what its guard has found out about it."""

    path: Path
    name: str
    """The file's name as its publisher knows it, for messages."""
    size: int
    """The bytes of the delivered file and its sidecars together."""
    options: dict[str, str] = field(default_factory=dict)
    """GDAL's open options."""
    stated_count: int | None = None
    """How many features the file says it holds, or None to go by GDAL's count."""
    crs_is_default: bool = False
    """Whether the file names no CRS, so that the one GDAL gives is only the format's default."""
    stated_crs: str | None = None
    """The CRS as a JSON file names it. GDAL gives WGS 84 for a name that it cannot resolve."""
    untyped: bool = False
    """Whether this is GML with no schema.

    Such a file is read as text, because GDAL's guesses clip and trim numbers.
    """
    has_one_layer: bool = False
    """Whether the file is known to have one layer, so that none need be chosen."""
    decode_from: str | None = None
    """The encoding of the text that GDAL gives, where that must be decoded after reading."""
    parsers: dict[int, Parser] = field(default_factory=dict)
    """By position, a parser for each column that was made text so that GDAL would not round it."""
    repeated_geometries: dict[tuple[str, str], str] = field(default_factory=dict)
    """By layer and column, the GML properties that a feature has more than once."""
    notes: list[str] = field(default_factory=list)


@contextmanager
def failures(dataset: Dataset) -> Iterator[None]:
    """Turn errors from reading the dataset within this block into a `DeliveryError`."""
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
