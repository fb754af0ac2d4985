"""What a table's title, headings and cells say of its CRS."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spatial_assets.geo.geometry.arrays import Indices, Mask
from spatial_assets.geo.proj.datum_names import (
    crs_named,
    datum_of,
    is_unknown,
    looks_like_a_datum,
    mention_in,
    names_a_datum,
)
from spatial_assets.geo.proj.interpretation import horizontal
from spatial_assets.resources.formats.core.inference import values_of
from spatial_assets.resources.formats.tables import headings
from spatial_assets.resources.formats.tables.sheets import Sheet


class _Words:
    """Gathers the words in a column of datums or zones, with the rows in which each stands."""

    def __init__(self, what: str, meaning: Callable[[str], str]) -> None:
        self._what, self._meaning = what, meaning
        self._rows: dict[str, list[Indices]] = {}

    def add(self, words: pa.Array, rows: Indices, counts: Callable[[str], bool]) -> None:
        """Record a batch's words, but only those for which `counts` is true.

        `rows` has each word's position among the features, and its row's number in the file.
        """
        encoded = words.dictionary_encode()
        codes = np.asarray(encoded.indices.fill_null(-1))
        for code, word in enumerate(encoded.dictionary.to_pylist()):
            if counts(word):
                self._rows.setdefault(word, []).append(rows[:, codes == code])

    def usual(self, bad_rows: dict[int, str]) -> str | None:
        """Return the commonest word of the commonest meaning, or None if there are no words.

        Rows that mean something else are added to `bad_rows`, since a layer is read in one CRS.
        """
        rows = {word: np.hstack(found) for word, found in self._rows.items()}
        counts: Counter[str] = Counter()
        for word, found in rows.items():
            counts[self._meaning(word)] += found.shape[1]
        usual = max(rows, key=lambda w: (counts[self._meaning(w)], rows[w].shape[1]), default=None)
        for word, found in rows.items():
            if usual and self._meaning(word) != self._meaning(usual):
                for row, number in found.T.tolist():
                    bad_rows[row] = f'row {number}: its {self._what} is "{word}", not "{usual}"'
        return usual


def _crs_or_datum(word: str) -> str:
    crs = crs_named(word)
    return crs if crs and horizontal(crs).is_projected else datum_of(word)


class StatedCrs:
    """Gathers what a table says of its CRS. Call `read` for each batch in order, then `finish`."""

    def __init__(self, sheet: Sheet) -> None:
        self._header, self._title = sheet.header, sheet.title
        self._is_degrees = sheet.position.columns == sheet.position.degrees
        self._datum_column = headings.datum_column(sheet.header, sheet.position)
        is_grid = len(sheet.position.columns) == 2 and not self._is_degrees
        self._zone_column = headings.zone_column(sheet.header) if is_grid else None
        self._datums, self._zones = _Words("datum", _crs_or_datum), _Words("UTM zone", str)

    def read(self, cells: Sequence[pa.Array], rows: Indices, placed: Mask) -> None:
        """Record the datum and the UTM zone of a batch's rows that are `placed` by a geometry.

        `rows` has each row's position among the features, and its number in the file.
        """
        if self._datum_column is not None:
            words = values_of(cells[self._datum_column]).filter(placed)
            if re.search("(?i)epsg|srid|crs|srs|spatial", self._header[self._datum_column]):
                words = pc.replace_substring_regex(words, r"^\d+$", r"EPSG:\0")
            self._datums.add(words, rows[:, placed], self._is_datum)
        if self._zone_column is not None:
            # The letter is left out: an S may be the south, or a band of latitude in the north.
            words = values_of(cells[self._zone_column]).filter(placed)
            zones = pc.replace_substring_regex(words, r"^\D*0?(\d\d?) ?[A-Za-z]*$", r"\1")
            self._zones.add(zones, rows[:, placed], str.isdigit)

    def _is_datum(self, word: str) -> bool:
        """Whether a word in the datum column is to be taken for a datum or a CRS.

        In German a "Datum" is a date. So a word that names no known CRS counts only if it looks
        like a datum's name, or stands under a heading that begins with "geodetic" or "horiz".
        """
        assert self._datum_column is not None
        if crs := crs_named(word):
            return self._may_apply(crs)
        heading = self._header[self._datum_column].lower()
        is_of_datums = heading.startswith(("geodetic", "horiz"))
        is_named = names_a_datum(word) or looks_like_a_datum(word)
        return is_named or (is_of_datums and not is_unknown(word))

    def _may_apply(self, crs: str) -> bool:
        return not (self._is_degrees and horizontal(crs).is_projected)

    def finish(self, columns: Sequence[int], bad_rows: dict[int, str]) -> str | None:
        """Return the datum and any UTM zone in the table's own words, or None if it states none.

        `columns` are the coordinates' columns, whose headings may name the datum. Rows that state
        another datum or zone than most are added to `bad_rows`.
        """
        words = [self._datums.usual(bad_rows)]
        words += (self._header[c] for c in columns if names_a_datum(self._header[c]))
        if (mention := mention_in(self._title)) and self._may_apply(str(crs_named(mention))):
            words.append(mention)
        datum, zone = next(filter(None, words), None), self._zones.usual(bad_rows)
        if not zone:
            return datum
        return f"UTM zone {zone}, {datum}" if datum else f"UTM zone {zone}"
