"""Find a layer's own columns of longitude and latitude, by their headings or by their values."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spatial_assets.checks.core.scan import Batch
from spatial_assets.checks.core.verdicts import SUSTAINED_ROWS
from spatial_assets.geo.geometry.arrays import (
    MAJORITY,
    Floats,
    Indices,
    Mask,
    Points,
    spread,
)
from spatial_assets.geo.geometry.wkb import Shapes
from spatial_assets.geo.proj.column_names import DEGREES, paired, plain_heading
from spatial_assets.geo.proj.domain import outside_degrees

# These headings are only tried as evidence, so they need not be sure enough to make a geometry of.
_OTHER_AXES = (("x", "laenge", "länge", "lengte"), ("y", "breite", "breedte"))
MOST_PAIRS = 4
# Columns with other headings are tried if they follow the geometry this closely, in so many rows.
MOST_MISFIT, COMPARED_ROWS = 0.3, 200
# A height on a slope follows the geometry too, so one column more than a pair is kept.
MOST_UNNAMED = 3
# Up to this many rows, every row's values are kept. Beyond it the sample is thinned, but to no
# fewer rows than `Survey` has geometries of.
MOST_ROWS = 250_000


@dataclass(frozen=True)
class Stated:
    """The positions that one pair of columns gives to every `stride`th row. NaN where none."""

    names: tuple[str, str]
    stride: int
    lonlat: Points


class StatedSample:
    """A sample of the columns that seem to hold longitude and latitude, gathered batch by batch.

    The values are parsed only if `pairs` asks for them.
    """

    def __init__(self) -> None:
        self._pairs: list[tuple[str, str]] | None = None
        self._unnamed: list[tuple[str, str]] = []
        self._chunks: list[tuple[Indices, dict[str, pa.Array]]] = []
        self._stride = 1

    def add(self, batch: Batch) -> None:
        """Take in the next batch, in order. The first batch decides which columns are kept."""
        attributes = batch.delivered_attributes
        if self._pairs is None:
            usable = {n: values for n, values in attributes.items() if _may_be_degrees(values.type)}
            self._pairs = _named_pairs([*usable])
            others = {n: v for n, v in usable.items() if not any(n in pair for pair in self._pairs)}
            self._unnamed = _pairs_by_value(others, batch.delivered)

        columns = {name: attributes[name] for pair in self._pairs + self._unnamed for name in pair}
        if not columns:
            return
        end = batch.first_row + len(batch.delivered)
        self._chunks.append(self._thinned(np.arange(batch.first_row, end), columns))
        while end > MOST_ROWS * self._stride:
            self._stride *= 2
            self._chunks = [self._thinned(*chunk) for chunk in self._chunks]

    def _thinned(
        self, rows: Indices, columns: dict[str, pa.Array]
    ) -> tuple[Indices, dict[str, pa.Array]]:
        kept = np.flatnonzero(rows % self._stride == 0)
        return rows[kept], {name: values.take(kept) for name, values in columns.items()}

    def pairs(self, repaired: Sequence[Mask]) -> Iterator[Stated]:
        """Yield the positions that each pair of columns states.

        A position is NaN if it has a zero, cannot be degrees, or is in a row that one of the
        `repaired` masks has read apart from the rest.
        """
        named = [self._stated(pair, repaired) for pair in self._pairs or ()]
        yield from named
        if not any(np.isfinite(each.lonlat).any() for each in named):
            yield from (self._stated(pair, repaired) for pair in self._unnamed)

    def _stated(self, pair: tuple[str, str], repaired: Sequence[Mask]) -> Stated:
        x, y = (_numbers(pa.concat_arrays([c[name] for _, c in self._chunks])) for name in pair)
        lonlat = np.stack([x, y])
        lonlat[:, outside_degrees(lonlat) | (x == 0) | (y == 0)] = np.nan
        for rows in repaired:
            lonlat[:, np.flatnonzero(rows[:: self._stride][: len(x)])] = np.nan
        return Stated(pair, self._stride, lonlat)


def _named_pairs(names: Sequence[str]) -> list[tuple[str, str]]:
    """Return the pairs of columns whose headings say longitude and latitude, or x and y."""
    plain = [*map(plain_heading, names)]
    found = [*paired(plain, DEGREES), *paired(plain, _OTHER_AXES)]
    return [(names[x], names[y]) for x, y in found if x != y][:MOST_PAIRS]


def _pairs_by_value(columns: Mapping[str, pa.Array], shapes: Shapes) -> list[tuple[str, str]]:
    """Return pairs of the columns of degrees that best follow the geometry, in both orders.

    In any CRS, longitude and latitude are nearly linear in x and y. The values do not
    say which of the two is the longitude.
    """
    rows = spread(np.arange(len(shapes)), COMPARED_ROWS)
    degrees = {n: v for n in columns if _are_fine_degrees(v := _numbers(columns[n].take(rows)))}
    if len(degrees) < 2:
        return []

    bounds = shapes.take(rows).bounds()
    centres = (bounds[:2] + bounds[2:]) / 2
    misfits = {name: _misfit(values, centres) for name, values in degrees.items()}
    close = [name for name in misfits if misfits[name] < MOST_MISFIT]
    best = sorted(close, key=lambda name: misfits[name])
    return [*permutations(best[:MOST_UNNAMED], 2)]


def _are_fine_degrees(values: Floats) -> bool:
    """Whether most of the values could be degrees, with enough decimals to be a position."""
    given = values[np.isfinite(values) & (values != 0)]
    is_fine = (np.abs(given) <= 180) & (np.abs(given - np.round(given, 1)) > 1e-9)
    return len(given) >= SUSTAINED_ROWS and bool(is_fine.mean() > MAJORITY)


def _misfit(values: Floats, centres: Points) -> float:
    """Return the share of a column's spread that the best plane over the centres leaves over."""
    is_usable = np.isfinite(centres).all(axis=0) & (np.abs(values) <= 180) & (values != 0)
    if is_usable.sum() < SUSTAINED_ROWS or not np.ptp(values[is_usable]):
        return np.inf
    given, at = values[is_usable], centres[:, is_usable].T
    given, at = given - given.mean(), at - at.mean(axis=0)
    slopes, *_ = np.linalg.lstsq(at, given)
    return float((given - at @ slopes).std() / given.std())


def _may_be_degrees(type_: pa.DataType) -> bool:
    is_text = type_ in (pa.string(), pa.large_string())
    return bool(is_text or pa.types.is_floating(type_) or pa.types.is_decimal(type_))


def _numbers(values: pa.Array) -> Floats:
    if values.type in (pa.string(), pa.large_string()):
        text = pc.replace_substring(pc.utf8_trim(values, " +"), ",", ".")
        values = pc.if_else(pc.match_substring_regex(text, r"^-?\d+(\.\d*)?$"), text, None)
    return np.asarray(values.cast(pa.float64()))
