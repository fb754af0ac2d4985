"""The positions of a table's rows, and what the table says of their CRS."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from checks.crs.datum_names import crs_named, datum_of, is_unknown
from checks.crs.interpretation import WGS84, horizontal
from checks.geometry.arrays import MAJORITY, Floats, Mask
from checks.geometry.wkb import NotPlainError, Shapes
from resources.errors import DeliveryError
from resources.formats import coordinates, headings
from resources.formats.crs_codes import resolved_crs
from resources.formats.inference import values_of
from resources.formats.sheets import Sheet

MOST_QUOTED_CHARACTERS = 60
# Longitude and latitude beside a geometry are often its centre, rounded.
AGREEMENT_DEGREES = 0.01
_PERHAPS_THOUSANDS = r"^-?\d{1,3}([.,]\d{3})?$"


class Positions:
    """Takes a table's batches in order."""

    def __init__(self, sheet: Sheet, where: str) -> None:
        self._header, self._position, self._where = sheet.header, sheet.position, where
        self._columns = sheet.position.columns
        self._is_degrees = self._columns == sheet.position.degrees
        self._datum_column = headings.datum_column(sheet.header, sheet.position)
        self.unreadable: dict[int, str] = {}
        self.marks: set[str] = set()
        """The decimal marks that the coordinates have."""
        self.spelt_out: set[int] = set()
        """The columns whose coordinates are more than plain numbers."""
        self._rows = self._given = self._compared = self._agreeing = 0
        self._srids: set[str] = set()
        self._signs: dict[int, set[float]] = {}
        self._perhaps_thousands, self._largest = True, ""
        self._datums: dict[str, list[np.ndarray]] = {}

    def read(self, cells: Sequence[pa.Array], numbers: Sequence[int]) -> pa.Array:
        """WKB, with null where a row has no position or a bad one. `numbers` are the rows' own."""
        values = [values_of(cells[column]) for column in self._columns]
        given = np.any([np.asarray(each.is_valid()) for each in values], axis=0)
        if len(values) == 1:
            wkb, srids = coordinates.from_wkt(values[0])
            self._srids |= srids
            self._compare_with_degrees(wkb, cells)
            sound, what = [np.asarray(wkb.is_valid())], "WKT"
        else:
            x, y = (self._axis(axis, values[axis], cells) for axis in (0, 1))
            sound, what = [~np.isnan(x), ~np.isnan(y)], "a coordinate"
            wkb = coordinates.points(x, y, sound[0] & sound[1])
        for column, is_sound in reversed([*zip(self._columns, sound, strict=True)]):
            for row in np.flatnonzero(given & ~is_sound).tolist():
                value = (cells[column][row].as_py() or "")[:MOST_QUOTED_CHARACTERS]
                self.unreadable[self._rows + row] = (
                    f'row {numbers[row]}: {self._header[column]} is "{value}", which is not {what}'
                )
        if self._datum_column is not None:
            self._note_datums(
                values_of(cells[self._datum_column]), np.asarray(wkb.is_valid()), numbers
            )
        self._rows += len(given)
        self._given += int(given.sum())
        return wkb

    def _axis(self, axis: int, values: pa.Array, cells: Sequence[pa.Array]) -> Floats:
        column, numbers = self._columns[axis], coordinates.decimals(values)
        self._note_spelling(values, numbers)
        for row in np.flatnonzero(np.isnan(numbers) & np.asarray(values.is_valid())):
            numbers[row] = coordinates.angle(values[row].as_py(), axis)
            if not np.isnan(numbers[row]):
                self.spelt_out.add(column)
        if headings.counts_backwards(self._header[column], axis):
            self._signs.setdefault(column, set()).update(np.sign(numbers[np.abs(numbers) > 0]))
            has_letter = np.asarray(
                pc.match_substring_regex(values, "(?i)^[NE]|[NE]$").fill_null(False)
            )
            numbers = np.where(has_letter, numbers, -np.abs(numbers))
        letters = headings.hemisphere_column(self._header, axis)
        if letters is not None and self._is_degrees:
            backwards = f"(?i)^({('w|west', 's|south')[axis]})$"
            flipped = pc.match_substring_regex(values_of(cells[letters]), backwards)
            numbers = np.where(np.asarray(flipped.fill_null(False)), -np.abs(numbers), numbers)
        return numbers

    def _note_spelling(self, values: pa.Array, numbers: Floats) -> None:
        plain = values.filter(~np.isnan(numbers))
        self.marks.update(m for m in ".," if pc.any(pc.match_substring(plain, m)).as_py())
        if self._perhaps_thousands and len(plain):
            self._perhaps_thousands = pc.all(
                pc.match_substring_regex(plain, _PERHAPS_THOUSANDS)
            ).as_py()
            beyond_degrees = values.filter((np.abs(numbers) > 180) & (numbers % 1 != 0))
            self._largest = beyond_degrees[0].as_py() if len(beyond_degrees) else self._largest

    def _compare_with_degrees(self, wkb: pa.Array, cells: Sequence[pa.Array]) -> None:
        if self._position.degrees is None:
            return
        lonlat = np.stack(
            [coordinates.decimals(values_of(cells[c])) for c in self._position.degrees]
        )
        try:
            shapes = Shapes.scan(wkb)
        except NotPlainError:
            return
        bounds = shapes.feature_bounds(shapes.run_bounds(shapes.points()))
        gaps = np.maximum(bounds[:2] - lonlat, lonlat - bounds[2:]).max(axis=0)
        self._compared += int(np.isfinite(gaps).sum())
        self._agreeing += int((gaps <= AGREEMENT_DEGREES).sum())

    def _note_datums(self, words: pa.Array, placed: Mask, numbers: Sequence[int]) -> None:
        assert self._datum_column is not None
        if re.search("(?i)epsg|srid|crs|srs", self._header[self._datum_column]):
            words = pc.replace_substring_regex(words, r"^\d+$", r"EPSG:\0")
        encoded = words.dictionary_encode()
        codes, places = (
            np.asarray(encoded.indices.fill_null(-1)),
            np.arange(len(words)) + self._rows,
        )
        for code, word in enumerate(encoded.dictionary.to_pylist()):
            if self._is_datum(word) and (rows := (codes == code) & placed).any():
                self._datums.setdefault(word, []).append(np.stack([places, numbers])[:, rows])

    def _is_datum(self, word: str) -> bool:
        """In German a "Datum" is a date, so only under a plain heading does any word count."""
        assert self._datum_column is not None
        if crs := crs_named(word):
            return not (self._is_degrees and horizontal(crs).is_projected)
        heading = self._header[self._datum_column].lower()
        return heading.startswith(("geodetic", "horiz")) and not is_unknown(word)

    def finish(self) -> tuple[str | None, bool, str | None]:
        """The CRS, whether that is only assumed, and the table's own word for its datum."""
        self._require_one_reading()
        if len(self._srids) > 1:
            srids = ", ".join(sorted(self._srids))
            raise DeliveryError(f"{self._where} has geometries in several SRIDs: {srids}.")
        if self._srids:
            return resolved_crs(f"srid:{self._srids.pop()}"), False, None
        is_degrees = self._is_degrees or self._agreeing > MAJORITY * self._compared
        columns = self._position.degrees if is_degrees else self._columns
        in_headings = (
            self._header[c] for c in columns or () if crs_named(self._header[c], whole=False)
        )
        return (
            WGS84 if is_degrees else None,
            is_degrees,
            self._usual_datum() or next(in_headings, None),
        )

    def _usual_datum(self) -> str | None:
        """Rows in another datum than most are bad rows, since a layer is read in one CRS."""
        rows = {word: np.hstack(found) for word, found in self._datums.items()}
        counts: Counter[str] = Counter()
        for word, found in rows.items():
            counts[datum_of(word)] += found.shape[1]
        usual = max(rows, key=lambda w: (counts[datum_of(w)], rows[w].shape[1]), default=None)
        for word, found in rows.items():
            if usual and datum_of(word) != datum_of(usual):
                for row, number in found.T.tolist():
                    self.unreadable[row] = f'row {number}: its datum is "{word}", not "{usual}"'
        return usual

    def _require_one_reading(self) -> None:
        if len(self.unreadable) > MAJORITY * self._given:
            first = self.unreadable[min(self.unreadable)]
            raise DeliveryError(f"Most positions in {self._where} cannot be read, as in {first}.")
        if self._perhaps_thousands and self._largest:
            raise DeliveryError(
                f'{self._where} has coordinates such as "{self._largest}", which may be decimals '
                "or thousands. Save them without thousands separators."
            )
        for column, signs in self._signs.items():
            if len(signs) > 1 and column not in self.spelt_out:
                raise DeliveryError(
                    f'In {self._where}, "{self._header[column]}" names a hemisphere but has '
                    "numbers of both signs, so it is unclear which lie in it."
                )
