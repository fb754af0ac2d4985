"""Turn a table's coordinates into geometry, and find the rows whose position cannot be read."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spatial_assets.geo.geometry.arrays import MAJORITY, Floats, Indices, Mask
from spatial_assets.geo.geometry.wkb import NotPlainError, Shapes
from spatial_assets.geo.proj.interpretation import WGS84
from spatial_assets.resources.errors import Defect, DeliveryError
from spatial_assets.resources.formats.core.crs_codes import resolved_crs
from spatial_assets.resources.formats.core.inference import values_of
from spatial_assets.resources.formats.tables import coordinates, geometry_cells, headings
from spatial_assets.resources.formats.tables.sheets import Sheet
from spatial_assets.resources.formats.tables.stated_crs import StatedCrs

MOST_QUOTED_CHARACTERS = 60
# Longitude and latitude beside a geometry are often its centre, rounded.
AGREEMENT_DEGREES = 0.01
_PERHAPS_THOUSANDS = r"^-?\d{1,3}([.,]\d{3})?$"
_WEST_OR_SOUTH = ("^(w|west)$", "^(s|south)$")  # by axis


def _has(values: pa.Array, pattern: str) -> Mask:
    found = pc.match_substring_regex(values, pattern, ignore_case=True)
    return np.asarray(found.fill_null(False))


class Positions:
    """Reads the positions of a table's rows. Call `read` for each batch in order, then `finish`."""

    def __init__(self, sheet: Sheet, where: str) -> None:
        self._header, self._position, self._where = sheet.header, sheet.position, where
        self._columns, self._units = sheet.position.columns, sheet.units or [""] * len(sheet.header)
        self._is_degrees = self._columns == sheet.position.degrees
        self._stated = StatedCrs(sheet)
        self.unreadable: dict[int, str] = {}
        """By a row's position from 0, why its coordinates cannot be used."""
        self.marks: set[str] = set()
        """The decimal marks that the coordinates have."""
        self.spelt_out: set[int] = set()
        """The columns that have coordinates with minutes, seconds or a hemisphere's letter."""
        self._rows = self._given = self._compared = self._agreeing = 0
        self._crs_names: set[str] = set()
        self._has_geojson = False
        self._signs: dict[int, set[float]] = {}
        self._perhaps_thousands, self._beyond_degrees = True, ""
        self._backwards: Counter[int] = Counter()
        self._unlettered: dict[int, list[Indices]] = {}

    def read(self, cells: Sequence[pa.Array], numbers: Sequence[int]) -> pa.Array:
        """Return a batch's geometry as WKB, with null where a row has no position or a bad one.

        `cells` are the batch's columns of text, and `numbers` are its rows' numbers in the file.
        """
        if not self._columns:
            return pa.nulls(len(numbers), pa.binary())
        values = [values_of(cells[column]) for column in self._columns]
        given = np.any([np.asarray(each.is_valid()) for each in values], axis=0)
        rows = np.stack([self._rows + np.arange(len(given)), numbers])

        if len(values) == 1:
            wkb, names, has_geojson = geometry_cells.parse(values[0])
            self._crs_names |= names
            self._has_geojson |= has_geojson
            self._compare_with_degrees(wkb, cells)
            sound, what = [np.asarray(wkb.is_valid())], "a geometry"
        else:
            x, y = (self._axis(axis, values[axis], cells, rows) for axis in (0, 1))
            sound, what = [~np.isnan(x), ~np.isnan(y)], "a coordinate"
            wkb = coordinates.points(x, y, sound[0] & sound[1])

        for column, is_sound in reversed([*zip(self._columns, sound, strict=True)]):
            for row in np.flatnonzero(given & ~is_sound).tolist():
                parts = (column, *self._position.subdivisions.get(column, ()))
                value = " ".join(cells[part][row].as_py() or "" for part in parts)
                value = value[:MOST_QUOTED_CHARACTERS]
                self.unreadable[self._rows + row] = (
                    f'row {numbers[row]}: {self._header[column]} is "{value}", which is not {what}'
                )

        self._stated.read(cells, rows, np.asarray(wkb.is_valid()))
        self._rows += len(given)
        self._given += int(given.sum())
        return wkb

    def _axis(
        self, axis: int, values: pa.Array, cells: Sequence[pa.Array], rows: Indices
    ) -> Floats:
        """Return the x (axis 0) or y (axis 1) of each row, signed by its hemisphere, or NaN."""
        column, numbers = self._columns[axis], coordinates.decimals(values)
        self._note_spelling(values, numbers)
        for row in np.flatnonzero(np.isnan(numbers) & np.asarray(values.is_valid())):
            numbers[row] = coordinates.angle(values[row].as_py(), axis)
            if not np.isnan(numbers[row]):
                self.spelt_out.add(column)
        if parts := self._position.subdivisions.get(column):
            numbers = coordinates.subdivided(numbers, [values_of(cells[part]) for part in parts])

        if headings.counts_backwards(f"{self._header[column]} {self._units[column]}", axis):
            self._signs.setdefault(column, set()).update(np.sign(numbers[np.abs(numbers) > 0]))
            return np.where(_has(values, "^[NE]|[NE]$"), numbers, -np.abs(numbers))

        has_letter = np.zeros(len(numbers), bool)
        if column in self.spelt_out:
            has_letter = _has(values, "^[NSEW]|[NSEW]$")
        apart = headings.hemisphere_column(self._header, axis)
        if apart is not None and self._is_degrees:
            letters = values_of(cells[apart])
            flipped = _has(letters, _WEST_OR_SOUTH[axis])
            numbers = np.where(flipped, -np.abs(numbers), numbers)
            has_letter |= np.asarray(letters.is_valid())
        if has_letter.any():
            self._backwards[column] += int(np.count_nonzero(has_letter & (numbers < 0)))
            self._unlettered.setdefault(column, []).append(rows[:, ~has_letter & (numbers > 0)])
        return numbers

    def _note_spelling(self, values: pa.Array, numbers: Floats) -> None:
        """Record the coordinates' decimal marks, and whether they may mark thousands instead."""
        plain = values.filter(~np.isnan(numbers))
        self.marks.update(m for m in ".," if _has(plain, f"[{m}][^.,]*$").any())
        if self._perhaps_thousands and len(plain):
            self._perhaps_thousands = pc.all(
                pc.match_substring_regex(plain, _PERHAPS_THOUSANDS)
            ).as_py()
            if len(large := values.filter((np.abs(numbers) > 180) & (numbers % 1 != 0))):
                self._beyond_degrees = large[0].as_py()

    def _compare_with_degrees(self, wkb: pa.Array, cells: Sequence[pa.Array]) -> None:
        """Count the rows whose geometry agrees with the longitude and latitude beside it."""
        if self._position.degrees is None:
            return
        lonlat = np.stack(
            [coordinates.decimals(values_of(cells[c])) for c in self._position.degrees]
        )
        try:
            shapes = Shapes.scan(wkb)
        except NotPlainError:
            return
        bounds = shapes.bounds()
        gaps = np.maximum(bounds[:2] - lonlat, lonlat - bounds[2:]).max(axis=0)
        self._compared += int(np.isfinite(gaps).sum())
        self._agreeing += int((gaps <= AGREEMENT_DEGREES).sum())

    def finish(self) -> tuple[str | None, bool, str | None]:
        """Return the CRS, whether it is only assumed, and the table's own words for its datum.

        This adds to `unreadable` the rows that only the whole table shows to be bad. It refuses a
        table whose positions are mostly unreadable, are ambiguous, or are in several SRIDs.
        """
        if not self._columns:
            return None, False, None
        self._require_one_reading()
        self._mark_rows_without_hemisphere()
        named = sorted({resolved_crs(name) for name in self._crs_names})
        if len(named) > 1:
            raise DeliveryError(
                f"{self._where} has geometries in several SRIDs: {', '.join(named)}."
            )
        if named:
            return named[0], False, None

        is_degrees = (
            self._is_degrees or self._has_geojson or self._agreeing > MAJORITY * self._compared
        )
        columns = self._position.degrees if is_degrees else self._columns
        word = self._stated.finish(columns or (), self.unreadable)
        return WGS84 if is_degrees else None, is_degrees, word

    def _mark_rows_without_hemisphere(self) -> None:
        """Mark as unreadable the rows with no hemisphere, where most rows say south or west.

        Such a row may have lost its letter.
        """
        for column, found in self._unlettered.items():
            if self._backwards[column] > MAJORITY * self._given:
                for row, number in np.hstack(found).T.tolist():
                    self.unreadable[row] = f"row {number}: {self._header[column]} has no hemisphere"

    def _require_one_reading(self) -> None:
        """Refuse a table whose positions are mostly unreadable, or can be read in two ways."""
        if len(self.unreadable) > MAJORITY * self._given:
            first = self.unreadable[min(self.unreadable)]
            raise DeliveryError(
                f"Most positions in {self._where} cannot be read, as in {first}.",
                Defect.NO_POSITIONS,
            )

        if self._perhaps_thousands and self._beyond_degrees:
            raise DeliveryError(
                f'{self._where} has coordinates such as "{self._beyond_degrees}", which may be '
                "decimals or thousands.",
                advice="Save the coordinates without thousands separators.",
            )

        for column, signs in self._signs.items():
            if len(signs) > 1 and column not in self.spelt_out:
                raise DeliveryError(
                    f'In {self._where}, "{self._header[column]}" names a hemisphere but has '
                    "numbers of both signs, so it is unclear which rows lie in that hemisphere."
                )
