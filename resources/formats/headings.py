"""What a table's header says of its coordinates: their columns, hemispheres and datum."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from resources.errors import DeliveryError
from resources.formats.features import ReadOptions

_DEGREES = (
    ("longitude", "longitud", "long", "lon", "lng"),
    ("latitude", "latitud", "lat"),
)
_GRID = (
    ("x", "easting", "eastings", "pointx", "xcoord", "xcoordinate", "coordx"),
    ("y", "northing", "northings", "pointy", "ycoord", "ycoordinate", "coordy"),
)
_WKT = ("wkt", "geometry", "geom", "thegeom", "wktgeom", "geometrywkt", "geomwkt")
_REMARK = re.compile(r"[(\[].*|wgs\W?_?84|(?<=[\W_])(dd|deg\w*|[nsew]|north|south|east|west)$")
_HEMISPHERE_COLUMNS = (
    re.compile(
        r"(gps)?(lon|long|lng|longitude)(dir|direction|hemi?|hemisphere|ref|ew)|ew|hemisphere"
    ),
    re.compile(r"(gps)?(lat|latitude)(dir|direction|hemi?|hemisphere|ref|ns)|ns|hemisphere"),
)
_DATUM_COLUMN = re.compile(r".*datum.*|crs|srs|srid|epsg(code)?|coordinate(reference)?system")
_NOT_OF_THE_COORDINATES = re.compile(r"vert|alt|elev|height|depth|tid(e|al)|verbatim|orig")

Pair = tuple[int, int]


@dataclass(frozen=True)
class Position:
    columns: tuple[int, ...]
    """Of x and y, or the one of WKT."""
    degrees: Pair | None
    """The columns of longitude and latitude, whether or not they are the ones to use."""


def _plain(heading: str) -> str:
    """
    >>> _plain(" Longitude (WGS84) "), _plain("decimalLatitude"), _plain("LAT_N")
    ('longitude', 'latitude', 'lat')
    """
    return re.sub(r"[\W_]|^decimal", "", _REMARK.sub("", heading.strip().lower()))


def find_position(cells: Sequence[str], options: ReadOptions, where: str) -> Position | None:
    """None if these cells are no header."""
    plain = [_plain(cell) for cell in cells]
    degrees = _named(plain, _DEGREES) or _affixed(plain, _DEGREES)
    if options.xy:
        wanted, folded = ([_folded(text) for text in texts] for texts in (options.xy, cells))
        choices = _named(folded, [[name] for name in wanted])
    else:
        grid = _named(plain, _GRID)
        pairs = (
            (grid or degrees) if options.projected else (_named(plain, _DEGREES) or degrees or grid)
        )
        # A column called "shape" is often just a word, so it counts only if nothing else does.
        choices = _named(plain, [_WKT])[:1] or pairs or _named(plain, [["shape"]])[:1]
    if len(choices) > 1:
        rivals = ", ".join(f'"{cells[i]}"' for i in sorted({i for each in choices for i in each}))
        raise DeliveryError(
            f"{where} has several columns that could be its coordinates: {rivals}. "
            "Name two with `xy:` in layers.yaml or --xy."
        )
    if not choices:
        return None
    (columns,) = choices
    lonlat = columns if columns in (*degrees, *_affixed(plain, _DEGREES)) else None
    if lonlat is None and len(degrees) == 1:
        lonlat = degrees[0]
    return Position(columns, (lonlat[0], lonlat[1]) if lonlat else None)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip().casefold()


def _named(plain: Sequence[str], axes: Sequence[Sequence[str]]) -> list[tuple[int, ...]]:
    """Each way to choose a column for each axis."""
    return [*product(*([i for i, name in enumerate(plain) if name in names] for names in axes))]


def _affixed(plain: Sequence[str], axes: Sequence[Sequence[str]]) -> list[tuple[int, ...]]:
    """Pairs that differ in nothing but the axis, as stop_lon and stop_lat."""

    def rests(name: str, words: Sequence[str]) -> set[str]:
        return {name.replace(word, "*", 1) for word in words if word in name}

    xs, ys = ([(i, r) for i, name in enumerate(plain) if (r := rests(name, w))] for w in axes)
    return [(x, y) for x, x_rests in xs for y, y_rests in ys if x_rests & y_rests]


def counts_backwards(heading: str, axis: int) -> bool:
    """Whether it counts west, or south.

    >>> counts_backwards("Longitude (°W)", 0), counts_backwards("Lon (negative west)", 0)
    (True, False)
    """
    words = set(re.findall(r"[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", heading).lower()))
    backwards, forwards = (({"w", "west"}, {"e", "east"}), ({"s", "south"}, {"n", "north"}))[axis]
    is_signed = words & {"negative", "neg", "minus"} or re.search(r"[(\[].*-", heading)
    return bool(words & backwards) and not (words & forwards or is_signed)


def hemisphere_column(header: Sequence[str], axis: int) -> int | None:
    found = (i for i, name in enumerate(header) if _HEMISPHERE_COLUMNS[axis].fullmatch(_bare(name)))
    return next(found, None)


def datum_column(header: Sequence[str], position: Position) -> int | None:
    """Of several, the one that stands nearest to the coordinates."""
    found = [
        i
        for i, name in enumerate(map(_bare, header))
        if _DATUM_COLUMN.fullmatch(name) and not _NOT_OF_THE_COORDINATES.search(name)
    ]
    return min(found, key=lambda i: abs(i - max(position.columns) - 1 / 2), default=None)


def _bare(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())
