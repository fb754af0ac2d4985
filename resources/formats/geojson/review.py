"""Read a GeoJSON file's members for what GDAL loses of them: ids, digits, ordinates, features."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from spatial_assets.checks.core.columns import ASKED_FOR, ROW_ID
from spatial_assets.resources import limits
from spatial_assets.resources.errors import Defect, DeliveryError
from spatial_assets.resources.formats.core import searching
from spatial_assets.resources.formats.core.features import free_name
from spatial_assets.resources.formats.geojson.values import JsonValues

_CHUNK_ROWS = 2**16
_INT64 = range(-(2**63), 2**63)
_NUMERALS = b"0123456789.+- \t\r\n"
# The next two patterns are sought in text without its numerals, which is several times faster.
_QUOTED_ORDINATE = re.compile(rb'"coordinates":[][,eE]*""')
_FOURTH_ORDINATE = re.compile(rb'\[(?<!"bbox":\[)[eE]?,[eE]?,[eE]?,(?!null\])')
_SIMPLE_GEOMETRY = re.compile(rb'"type"\s*:\s*"(Multi)?(Point|LineString|Polygon)"')


def unquote_coordinates(staged: Path) -> None:
    """Replace the staged link with a copy whose coordinates are not in quotes, if any are.

    GDAL blanks a geometry whose numbers are in quotes. A file that is too large to hold in memory
    is left as it is.
    """

    def mended(found: re.Match[bytes]) -> bytes:
        if not _SIMPLE_GEOMETRY.search(found[0]) or b'"coordinates"' not in found[0]:
            return found[0]
        return re.sub(rb'([\[,]\s*)"(-?\d+(?:\.\d+)?)"(?=\s*[,\]])', rb"\1\2", found[0])

    if staged.stat().st_size <= limits.PARSED_WHOLE_BYTES and _shows(staged, _QUOTED_ORDINATE):
        text = re.sub(rb"\{[^{}]*\}", mended, staged.read_bytes())
        staged.unlink()
        staged.write_bytes(text)


def has_blank_geometry(path: Path) -> bool:
    """Whether the file has a blank geometry, and no blank vertex among real ones.

    `{}` and `"coordinates": []` are common ways to write null, and GDAL warns of them.
    """
    blank = rb'"geometry"\s*:\s*\{\s*\}|"coordinates"\s*:\s*\[\s*\]'
    blank_vertex = rb"\d\s*\]\s*,\s*\[\s*\]|\[\s*\]\s*,\s*\[\s*-?\d"
    return searching.contains(path, blank) and not searching.contains(path, blank_vertex)


def _shows(path: Path, pattern: re.Pattern[bytes]) -> bool:
    """Whether the pattern matches the file's text once its numerals and white space are removed."""
    return any(pattern.search(block.translate(None, _NUMERALS)) for block in searching.blocks(path))


def review(
    path: Path, name: str, count: int, fields: dict[str, str], id_columns: Collection[str]
) -> tuple[pa.Table, list[str]]:
    """Return the columns that GDAL would alter, and the names of the fields that they replace.

    GDAL makes up an id where one is repeated or is no whole number, and mixes features' ids into a
    property called id. It also alters the values of a property of mixed types. The file is parsed
    only if a quick search finds cause. `count` and `fields` are what GDAL has found.

    Raises:
        DeliveryError: GDAL would lose features, digits or ordinates.
    """
    # GDAL ends a text at its first NUL.
    perhaps_cut = set(_texts(fields)) if searching.contains(path, rb"\\u0000") else set()
    mixed = {key: _Column() for key in (perhaps_cut - {"id"}) | _perhaps_mixed(path, fields)}
    has_long_numbers = searching.contains(path, rb":\s*-?\d{16}")
    has_long_positions = _shows(path, _FOURTH_ORDINATE)
    # GDAL passes over a member whose type is not exactly "Feature", and says nothing.
    lacks_members = searching.occurrences(path, rb'"geometry"\s*:') > count
    is_suspect = has_long_numbers or has_long_positions or lacks_members or mixed
    if not (is_suspect or searching.contains(path, rb'"id"\s*:')):
        return pa.table({}), []

    # `ids` gathers the features' own ids, and `own` the values of a property called "id".
    ids, own, has_own, differ, number = _Column(), _Column(), False, False, 0
    for number, member in enumerate(_members(path, name), 1):
        properties = member.get("properties")
        properties = properties if isinstance(properties, dict) else {}
        ids.add(identifier := member.get("id"))
        own.add(value := properties.get("id"))
        has_own |= "id" in properties
        for key, column in mixed.items():
            column.add(properties.get(key))
        differ |= identifier is not None and _text(identifier) != _text(value)

        if has_long_numbers:
            _require_exact(properties, fields, f"feature {number:,} of {name}")
        if has_long_positions and _has_fourth_ordinate(member.get("geometry", member)):
            raise DeliveryError(
                f"Feature {number:,} of {name} has positions of more than three numbers, and "
                "GeoJSON does not say what the extra numbers mean.",
                advice="If they are measures (M values), ask for GeoPackage, which can hold them.",
            )

    mixed = {
        key: column for key, column in mixed.items() if len(column.kinds) > 1 or column.has_nul
    }
    if not (ids.kinds or mixed) and number >= count:
        return pa.table({}), []
    if number != count:
        raise DeliveryError(f"{name} has {number:,} features, but {count:,} can be read.")

    restored = {"id": own, **mixed} if has_own else mixed
    table = pa.table({key: column.values() for key, column in restored.items()})
    if differ:
        called, values = free_name("id", fields) if has_own else "id", ids.values()
        mark = ASKED_FOR if _are_row_numbers(values) else b""
        if mark != ASKED_FOR or called in id_columns:
            id_field = pa.field(called, values.type, metadata={ROW_ID: mark})
            table = pa.table([values, *table.columns], pa.schema([id_field, *table.schema]))
    return table, ["id", *mixed]


def _texts(fields: dict[str, str]) -> list[str]:
    return [name for name, kind in fields.items() if kind == "OFTString"]


def _perhaps_mixed(path: Path, fields: dict[str, str]) -> set[str]:
    """Return the fields that may hold JSON values of several types, by a search of the text.

    GDAL writes 1.1 among text as 1.1000000000000001, and true among numbers as 1.
    """

    def having(names: Iterable[str], value: bytes) -> set[str]:
        spelt = {
            json.dumps(name, ensure_ascii=is_escaped).encode()[1:-1]: name
            for name in names
            for is_escaped in (False, True)
        }
        keys = b"|".join(map(re.escape, spelt))
        found = searching.each_match(path, rb'"(%s)"\s*:\s*%s' % (keys, value)) if spelt else ()
        return {spelt[key] for key in set(found)}

    numbers = [name for name, kind in fields.items() if kind.startswith(("OFTInteger", "OFTReal"))]
    with_booleans = having(numbers, rb"[tf]")
    return (having(_texts(fields), rb"-?\d+[.eE]") | having(with_booleans, rb"[-\d]")) - {"id"}


def _require_exact(properties: dict[str, Any], fields: dict[str, str], where: str) -> None:
    """Refuse a whole number that is past 64 bits, or that a column of floats would round."""
    for key, value in properties.items():
        if not isinstance(value, int):
            continue
        if value not in _INT64 or (fields.get(key) == "OFTReal" and float(value) != value):
            raise DeliveryError(
                f'Column "{key}" holds {value} in {where}, which has too many digits to be kept '
                "as a number.",
                advice="Ask the publisher to write the column as text.",
            )


def _has_fourth_ordinate(part: object) -> bool:
    """Whether any position in a geometry has more than three numbers.

    A null does not count, since Esri's services write one for a measure that is not set.
    """
    if isinstance(part, dict):
        return _has_fourth_ordinate(part.get("coordinates") or part.get("geometries"))
    if not isinstance(part, list) or not part:
        return False
    if isinstance(part[0], list | dict):
        return any(map(_has_fourth_ordinate, part))
    return any(ordinate is not None for ordinate in part[3:])


def _are_row_numbers(ids: pa.ChunkedArray) -> bool:
    return pa.types.is_integer(ids.type) and np.array_equal(ids.to_numpy(), np.arange(len(ids)))


def _text(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return str(value) if type(value) is int else json.dumps(value, ensure_ascii=False)


class _Column:
    """Gathers one column's JSON values, as numbers if they all are and otherwise as text."""

    def __init__(self) -> None:
        self.kinds: set[type] = set()
        self.has_nul = False
        self._chunks: list[pa.Array] = []
        self._latest: list[str | None] = []
        self._fits_float = True

    def add(self, value: object) -> None:
        if value is not None:
            self.kinds.add(type(value))
        if isinstance(value, str) and "\0" in value:
            self.has_nul = True
        if isinstance(value, int) and abs(value) > 2**53:
            self._fits_float = False
        self._latest.append(_text(value))
        if len(self._latest) == _CHUNK_ROWS:
            self._chunks.append(pa.array(self._latest, pa.string()))
            self._latest = []

    def values(self) -> pa.ChunkedArray:
        text = pa.chunked_array([*self._chunks, pa.array(self._latest, pa.string())])
        if self.kinds == {int}:
            with suppress(pa.ArrowInvalid):
                return text.cast(pa.int64())
        if float in self.kinds and self.kinds <= {int, float} and self._fits_float:
            return text.cast(pa.float64())
        return text


def _members(path: Path, name: str) -> Iterator[dict[str, Any]]:
    number = 0
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        try:
            for number, (member, is_listed) in enumerate(JsonValues(file).members(), 1):
                if not isinstance(member, dict) or (is_listed and member.get("type") != "Feature"):
                    raise DeliveryError(
                        f'Feature {number:,} of {name} does not have "type": "Feature".'
                    )
                yield member
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", error)
            raise DeliveryError(
                f"{name} is not JSON after its first {number:,} features.",
                Defect.CUT_OFF,
                detail=reason,
            ) from None
