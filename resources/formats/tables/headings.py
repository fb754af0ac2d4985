"""What a table's header says of its coordinates: their columns, hemispheres and datum."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from spatial_assets.geo.proj.column_names import DEGREES, paired, plain_heading, squeezed
from spatial_assets.resources.errors import Defect, DeliveryError
from spatial_assets.resources.formats.core.features import ReadOptions, folded
from spatial_assets.resources.formats.core.inference import NO_VALUE

_GRID = (
    ("x", "easting", "eastings", "pointx", "xcoord", "xcoordinate", "coordx",
     "x座標", "x坐标", "x좌표"),
    ("y", "northing", "northings", "pointy", "ycoord", "ycoordinate", "coordy",
     "y座標", "y坐标", "y좌표"),
)  # fmt: skip
# ArcGIS writes POINT_X, and always for the easting.
_LETTER_X = {word for word in _GRID[0] if "x" in word} - {"pointx"}
_WKT = ("wkt", "geometry", "geom", "thegeom", "wktgeom", "geometrywkt", "geomwkt")
# These often stand beside coordinates, or are just a word, so they count only if nothing else does.
_OTHER_GEOMETRY = (
    "shape", "geoshape", "geojson", "geo", "wkb", "wkbgeometry", "ewkb", "ewkt", "stasgeojson",
    "stastext", "stasewkt",
)  # fmt: skip
_HEMISPHERE_COLUMNS = (
    re.compile(
        r"(gps)?(lon|long|lng|longitude)(dir|direction|hemi?|hemisphere|ref|ew)|ew|hemisphere"
    ),
    re.compile(r"(gps)?(lat|latitude)(dir|direction|hemi?|hemisphere|ref|ns)|ns|hemisphere"),
)
_DATUM_COLUMN = re.compile(
    r".*datum.*|h(or[a-z]*)?dtm|crs|srs|srid|epsg(code)?|coord(inate)?(ref(erence)?)?sys(tem)?"
    "|(spatial)?ref(erence)?sys(tem)?|spatialref(erence)?|projection"
    "|(koordinat|lagebezug|bezug).*system"
    "|sistema(de|di)?(referencia|referência|riferimento|coordenadas|coordinate)"
    "|système(de)?(référence|coordonnées)|coördinatenstelsel|układ(współrzędnych)?|системакоординат"
    "|測地系|[座坐][標标]系(統|统)?|좌표계"
)
_ZONE_COLUMN = re.compile(r"(utm|mga)(zone?|z)|zoneutm")
_SUBDIVISIONS = (r"(min|minutes?|mins|m)", r"(sec|seconds?|secs|s)")
_NOT_OF_THE_COORDINATES = re.compile(r"vert|alt|elev|height|depth|tid(e|al)|verbatim|orig")
# A unit such as degrees_east, [°N] or (m), or a tag of the Humanitarian Exchange Language.
_UNIT_OF_POSITION = re.compile(
    r"(?i)[(\[]?((decimal|dec\.?)[ _]?)?"
    r"(°|º|度|(dd|dms|deg(rees?)?|grad|m|met(er|re)s?|ft|feet|wgs)(?![a-z])).*|#geo\b.*"
)
_NUMBER = re.compile(r"[-+]?[.,]?\d")
# What a row of units may have above a column of text: a remark, a tag or the name of a type.
_ASIDE = re.compile(r"(?i)[(\[#]|(text|string|units?|none|utc)$")

Pair = tuple[int, int]


@dataclass(frozen=True)
class Position:
    """The columns of a table that give each row's position, by their numbers from 0."""

    columns: tuple[int, ...]
    """The columns of x and y, or the one column of geometry."""
    degrees: Pair | None
    """The columns of longitude and latitude, whether or not they are the ones to use."""
    subdivisions: Mapping[int, tuple[int, ...]]
    """For a column of whole degrees, the columns of its minutes and perhaps its seconds."""
    is_by_letter: bool = False
    """Whether only the letters X and Y said which column is the easting."""


NO_POSITION = Position((), None, {})
"""The position columns of a table that is read without geometry."""


def find_position(cells: Sequence[str], options: ReadOptions, where: str) -> Position | None:
    """Return the coordinate columns that a row of headings names, or None if it names none.

    Unless `options.xy` names the columns, a geometry goes before a pair. Degrees go before x and y
    unless `options.projected` is set.

    Raises:
        DeliveryError: Several columns could be meant, or `xy` has the latitude first.
    """
    subdivisions = _subdivisions([squeezed(cell) for cell in cells])
    fractions = {column for columns in subdivisions.values() for column in columns}
    plain = ["" if i in fractions else plain_heading(cell) for i, cell in enumerate(cells)]
    degrees = _named(plain, DEGREES) or paired(plain)

    if options.xy:
        choices = _named([*map(folded, cells)], [[folded(name)] for name in options.xy])
    else:
        grid = _named(plain, _GRID)
        pairs = (grid or degrees) if options.projected else (degrees or grid)
        choices = _named(plain, [_WKT])[:1] or pairs or _named(plain, [_OTHER_GEOMETRY])[:1]

    if len(choices) > 1:
        rivals = ", ".join(f'"{cells[i]}"' for i in sorted({i for each in choices for i in each}))
        raise DeliveryError(
            f"{where} has several columns that could be its coordinates: {rivals}.",
            Defect.AMBIGUOUS,
            advice="Name the x and y columns with `xy:` in layers.yaml or --xy.",
        )
    if not choices:
        return None

    (columns,) = choices
    in_degrees = (*degrees, *paired(plain))
    if len(columns) == 2 and columns[::-1] in in_degrees and columns not in in_degrees:
        y, x = (cells[column].strip() for column in columns)
        raise DeliveryError(
            f'`xy` takes the longitude first, so for {where} it is "{x}, {y}".', Defect.SETTING
        )

    is_by_letter = not options.xy and plain[columns[0]] in _LETTER_X
    lonlat = columns if columns in in_degrees else None
    if lonlat is None and len(degrees) == 1:
        lonlat = degrees[0]
    return Position(columns, (lonlat[0], lonlat[1]) if lonlat else None, subdivisions, is_by_letter)


def _subdivisions(bare: Sequence[str]) -> dict[int, tuple[int, ...]]:
    """Return the columns of minutes and seconds for each column of whole degrees.

    Both axes must have minutes, or a column such as "min" is something else.

    >>> _subdivisions(["latdeg", "latmin", "latsec", "longitude", "min", "sec"])
    {3: (4, 5), 0: (1, 2)}
    """
    found: list[dict[int, tuple[int, ...]]] = [{}, {}]
    for axis, words in enumerate(DEGREES):
        stem = f"(.*(?:{'|'.join(words)}))(?:d|deg|degs|degrees?)?"
        for column, name in enumerate(bare):
            if not (whole := re.fullmatch(stem, name)) or f"{whole[1]}max" in bare:
                continue

            parts: list[int] = []
            for step, unit in enumerate(_SUBDIVISIONS, 1):
                named = [
                    i
                    for i, other in enumerate(bare)
                    if re.fullmatch(re.escape(whole[1]) + unit, other)
                    or (i == column + step and re.fullmatch(unit, other))
                ]
                if len(parts) == step - 1:
                    parts += named[:1]
            if parts:
                found[axis][column] = tuple(parts)
    return found[0] | found[1] if all(found) else {}


def _named(plain: Sequence[str], axes: Sequence[Sequence[str]]) -> list[tuple[int, ...]]:
    """Return each way to choose one column for each axis, given each axis's possible names."""
    return [*product(*([i for i, name in enumerate(plain) if name in names] for names in axes))]


def is_units(cells: Sequence[str], below: Sequence[Sequence[str]], position: Position) -> bool:
    """Whether the row under a header gives the columns' units, and so is no feature.

    Either it has units where the coordinates should be, or it has no position, no number, and
    words only above numbers. `below` are some of the rows that follow it.

    >>> at = Position((0, 1), None, {})
    >>> [is_units(["", "", "m"], [["1", "2", value]], at) for value in ("3", "f")]
    [True, False]
    >>> is_units(["-", "-", ""], [], at)
    True
    """
    words = {
        n: cell for n, cell in enumerate(map(str.strip, cells)) if cell.lower() not in NO_VALUE
    }
    if not words:  # a dash says that a column has no unit
        return {*map(str.strip, cells)} <= {"", "-"}
    at_position = [words[column] for column in position.columns if column in words]
    if at_position:
        return all(_UNIT_OF_POSITION.fullmatch(word) for word in at_position)

    def is_above_numbers(column: int) -> bool:
        values = [row[column].strip() for row in below if column < len(row)]
        given = [value for value in values if value.lower() not in NO_VALUE]
        return bool(given) and all(map(_NUMBER.match, given))

    over_numbers = {column for column in words if is_above_numbers(column)}
    has_number = any(map(_NUMBER.match, words.values()))
    others_fit = all(_ASIDE.match(words[column]) for column in words.keys() - over_numbers)
    return bool(over_numbers) and others_fit and not has_number


def counts_backwards(heading: str, axis: int) -> bool:
    """Whether a heading says that its numbers count west (axis 0) or south (axis 1).

    >>> counts_backwards("Longitude (°W)", 0), counts_backwards("Lon (negative west)", 0)
    (True, False)
    """
    words = set(re.findall(r"[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", heading).lower()))
    backwards, forwards = (({"w", "west"}, {"e", "east"}), ({"s", "south"}, {"n", "north"}))[axis]
    is_signed = words & {"negative", "neg", "minus"} or re.search(r"[(\[].*-", heading)
    return bool(words & backwards) and not (words & forwards or is_signed)


def hemisphere_column(header: Sequence[str], axis: int) -> int | None:
    """Return the column that gives E or W (axis 0), or N or S (axis 1), if there is one."""
    found = (
        i for i, name in enumerate(header) if _HEMISPHERE_COLUMNS[axis].fullmatch(squeezed(name))
    )
    return next(found, None)


def datum_column(header: Sequence[str], position: Position) -> int | None:
    """Return the column that names the datum or CRS, if any: the one nearest the coordinates."""
    found = [
        i
        for i, name in enumerate(map(squeezed, header))
        if _DATUM_COLUMN.fullmatch(name) and not _NOT_OF_THE_COORDINATES.search(name)
    ]
    return min(found, key=lambda i: abs(i - max(position.columns) - 1 / 2), default=None)


def zone_column(header: Sequence[str]) -> int | None:
    """Return the column of UTM zones, if there is one."""
    return next(
        (i for i, name in enumerate(header) if _ZONE_COLUMN.fullmatch(squeezed(name))), None
    )
