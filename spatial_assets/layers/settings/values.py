"""Parse the values that people type, in `layers.yaml` and on the command line alike.

Each `parse_` function raises a `ValueError` whose message says what to write instead.
"""

import codecs
import math
import re
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import TypeVar

from pyproj.exceptions import CRSError

from spatial_assets.geo.geometry.extent import Extent
from spatial_assets.geo.proj.heights import Heights
from spatial_assets.geo.proj.interpretation import (
    WGS84,
    Interpretation,
    horizontal,
    is_known,
    is_placeholder,
    label,
    unbound,
)
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.formats.core.crs_codes import resolved_crs

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}

Raw = TypeVar("Raw")
Parsed = TypeVar("Parsed")


def parsed(name: str, parse: Callable[[Raw], Parsed], value: Raw | None) -> Parsed | None:
    """Return an optional argument or setting as `parse` reads it, or None if it is None.

    A mistake in the value raises a `ConfigError` whose message starts with `name`.
    """
    try:
        return None if value is None else parse(value)
    except ValueError as error:
        raise ConfigError(f"{name}: {error}.") from None


def parse_crs(value: object) -> str:
    """Return a CRS as text that PROJ reads. A bare number is an EPSG code.

    Of names, only "WGS 84" is taken. A CRS that gives no horizontal position on Earth is refused.

    >>> parse_crs(27700), parse_crs("epsg: 4326")
    ('EPSG:27700', 'EPSG:4326')
    """
    text = str(value).strip()
    if code := re.fullmatch(r"(?i)(?:(epsg|esri)\s*:?\s*)?(\d+)", text):
        text = f"{(code[1] or 'EPSG').upper()}:{code[2]}"
    # Other names are refused, since PROJ takes any word for a name, and finds the nearest CRS.
    elif not re.search(r"[:=\[{]", text):
        text = "EPSG:4326" if re.fullmatch(r"(?i)wgs[ _-]?84", text) else ""

    text = resolved_crs(text)
    try:
        horizontal(text)
    except CRSError:
        raise ValueError(
            f'"{value}" is not a CRS that PROJ knows. Write it like EPSG:27700'
        ) from None
    if is_placeholder(text):
        raise ValueError(f'"{value}" gives no horizontal position on Earth')
    return text


def parse_export_crs(value: object) -> str:
    """Return a CRS that data can be transformed to, and refuse a CRS whose datum is uncertain.

    Any spelling of WGS 84 in degrees, with no heights, becomes EPSG:4326.

    >>> parse_export_crs("OGC:CRS84")
    'EPSG:4326'
    """
    crs = parse_crs(value)
    own, named = horizontal(crs), label(crs)
    # With an uncertain datum, PROJ would ignore the datum, and an export's label would be a guess.
    is_guess = is_known(named) and not unbound(own).equals(named, ignore_axis_order=True)
    is_unknown = not own.is_bound and own.datum and own.datum.name.lower().startswith("unknown")
    if is_unknown or (is_guess and not Interpretation(crs).is_wgs84):
        raise ValueError(
            f'"{value}" does not say for certain which datum it is on. Give its code, such as '
            "EPSG:25832, or a definition that names the datum"
        )
    return WGS84 if Interpretation(crs).is_wgs84 and not Heights.of(crs) else crs


def parse_working_crs(value: object) -> str:
    """Return a CRS for a query or a rule to work in: as for an export, but with no heights."""
    crs = parse_export_crs(value)
    if Heights.of(crs):
        raise ValueError(
            f'"{value}" has heights, which are passed through and not transformed. '
            f"Give its horizontal part, {label(crs)}"
        )
    return crs


def _sides(value: str | Iterable[float | str]) -> tuple[float, float, float, float]:
    try:
        west, south, east, north = map(float, value.split(",") if isinstance(value, str) else value)
    except (TypeError, ValueError):
        raise ValueError(
            "give four numbers, with decimal points: west, south, east, north"
        ) from None
    return west, south, east, north


def parse_extent(value: str | Iterable[float | str]) -> Extent:
    """Return west, south, east and north in degrees as an `Extent`, which may cross 180°.

    >>> parse_extent("-0.6, 51.2, 0.4, 51.8")
    Extent(west=-0.6, south=51.2, east=0.4, north=51.8)
    """
    extent = Extent(*_sides(value))
    if not (
        -180 <= extent.west <= 180
        and -180 <= extent.east <= 180
        and -90 <= extent.south < extent.north <= 90
    ):
        raise ValueError("give west, south, east, north in degrees, with south below north")
    return extent


def parse_box(value: str | Iterable[float | str]) -> tuple[float, float, float, float]:
    """Return west, south, east and north as four numbers, which may be in any CRS.

    >>> parse_box("530000, 180000, 531000, 181000")
    (530000.0, 180000.0, 531000.0, 181000.0)
    """
    west, south, east, north = _sides(value)
    if not (south <= north and math.isfinite(west + south + east + north)):
        raise ValueError("give west, south, east, north, with south below north")
    return west, south, east, north


def parse_moment(value: date | str, zone: tzinfo) -> datetime:
    """Return a date or a time as a time in UTC.

    A date means the end of that day. A value with no time zone is taken to be in `zone`.

    >>> str(parse_moment("2024-03-01", UTC)), str(parse_moment("2024-03-01 09:30+01:00", UTC))
    ('2024-03-01 23:59:59.999999+00:00', '2024-03-01 08:30:00+00:00')
    """
    text = (value.isoformat() if isinstance(value, date) else str(value)).strip()
    try:
        moment = datetime.fromisoformat(re.sub(r"\s*UTC$", "Z", text))
        if not re.search(r"[T ]", text):
            moment = datetime.combine(moment, time.max)
        return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError(
            f'"{value}" is not a time such as 2024-03-01, 2024-03-01T14:30 or 2024-03-01T14:30Z'
        ) from None


def parse_since(value: str, zone: tzinfo) -> datetime:
    """Return the start of a period, given as its length, such as 24h, or as a date or a time.

    A date means the start of that day.

    >>> str(parse_since("2024-03-01", UTC))
    '2024-03-01 00:00:00+00:00'
    """
    text, present = value.strip(), datetime.now(UTC)
    try:
        if re.match(r"\d{4}-", text):
            start = parse_moment(text if re.search("[T ]", text) else f"{text}T00:00", zone)
        else:
            start = present - parse_duration(text)
    except (ValueError, OverflowError):
        raise ValueError(
            f'"{value}" is neither a length of time such as 24h or 7d, nor a time such as '
            "2024-03-01 or 2024-03-01T14:30"
        ) from None
    if start > present:
        raise ValueError(f'"{value}" is in the future')
    return max(start, datetime.fromtimestamp(0, UTC))


def parse_duration(value: object) -> timedelta:
    """Return a length of time that is written as a number and a unit, from seconds to weeks.

    >>> parse_duration("36h") == parse_duration("1.5 days")
    True
    """
    if isinstance(value, timedelta):
        return value
    found = re.fullmatch(
        r"(\d+(?:\.\d+)?) ?([smhdw]|(?:sec|second|min|minute|hour|day|week)s?)",
        str(value).strip(),
    )
    if not found:
        raise ValueError(f'"{value}" is not a length of time such as 30s, 15m, 6h, 7d or 2w')
    try:
        return timedelta(**{_UNITS[found[2][0]]: float(found[1])})
    except OverflowError:
        raise ValueError(f'"{value}" is too long a time') from None


def parse_encoding(value: str) -> str:
    """Return Python's own name for a text encoding."""
    try:
        "".encode(value)  # refuses a codec such as base64, which `lookup` knows too
        return codecs.lookup(value).name
    except LookupError:
        raise ValueError(
            f'"{value}" is not a text encoding. Try cp1252, latin-1 or utf-8'
        ) from None


def parse_xy(value: str | Iterable[object]) -> tuple[str, ...]:
    """Return the headings of a table's x and y columns, or the one heading of a column of WKT.

    >>> parse_xy("Ostwert, Nordwert")
    ('Ostwert', 'Nordwert')
    """
    words = value.split(",") if isinstance(value, str) else value
    names = tuple(str(word).strip() for word in words) if isinstance(words, Iterable) else ()
    if len(names) not in (1, 2) or not all(names) or len(set(names)) < len(names):
        raise ValueError("give the headings of x and of y, or the one heading of a column of WKT")
    return names


def is_address(place: object) -> bool:
    """Whether the value is a URL, such as `s3://…` or `https://…`, and not a local path."""
    return isinstance(place, str) and "://" in place


def parse_headers(lines: Iterable[str]) -> dict[str, str]:
    """Return HTTP headers by name, from lines that are written "Name: value".

    >>> parse_headers(["Authorization: Bearer a:b"])
    {'Authorization': 'Bearer a:b'}
    """
    pairs = [line.partition(":") for line in lines]
    if not all(colon for _, colon, _ in pairs):
        raise ValueError('write a header like "Authorization: Bearer TOKEN"')
    return {name.strip(): value.strip() for name, _, value in pairs}
