"""Make a layer's corrections as its delivery is read, and log what each correction finds.

Rows are dropped and geometry is replaced here. Values are only logged, for the gate to set once
`columns` has named and converted them.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from spatial_assets.checks.core.corrected import Corrected, CorrectionLog, Effect, with_values
from spatial_assets.checks.core.declaration import same_crs
from spatial_assets.checks.core.numbering import Numbering
from spatial_assets.geo.geometry.arrays import Points
from spatial_assets.geo.proj.interpretation import Interpretation
from spatial_assets.layers.corrections.settings import RowCorrection
from spatial_assets.resources.formats.core.features import GEOMETRY, Features
from spatial_assets.resources.formats.core.plain_shapes import plain_shapes
from spatial_assets.resources.formats.core.selection import column_called
from spatial_assets.resources.storage.digests import digest
from spatial_assets.wording import listed, quoted

# Geometry is compared to this many decimals of a degree, which is about a decimetre.
DECIMALS = 6
MOST_CHARACTERS = 80
# A corrected geometry must have the dimension of a row that is within this many rows of its own.
ROWS_AROUND = 1000


def with_corrections(
    features: Features,
    corrections: Sequence[RowCorrection],
    key: Sequence[str],
    read_as: Interpretation | None,
    before: Sequence[Corrected] = (),
) -> Features:
    """Return the features with the corrections made, and with a log that fills as they are read.

    Args:
        read_as: How the delivery's coordinates are read, or None if they have no usable CRS.
        before: What the corrections found in the last good version's delivery.
    """
    corrector = _Corrector(features, corrections, key, read_as, before)
    if features.selection:
        features.selection.corrected = corrector.log.values
    return replace(
        features,
        attributes=pa.schema([field.with_nullable(True) for field in features.attributes]),
        batches=corrector.batches(),
        numbering=corrector.numbering,
        unreadable=corrector.unreadable,
        corrections=corrector.log,
    )


class _Corrector:
    """One pass of corrections over a delivery."""

    def __init__(
        self,
        features: Features,
        corrections: Sequence[RowCorrection],
        key: Sequence[str],
        read_as: Interpretation | None,
        before: Sequence[Corrected],
    ) -> None:
        self._features, self._corrections, self._read_as = features, corrections, read_as
        self._before = {each.key: each for each in before}
        self.log, self.numbering = CorrectionLog(), Numbering(within=features.numbering)
        self.unreadable: dict[int, str] = {}

        self.log.entries = [self._unmatched(each, key) for each in corrections]
        self._key = [self._column(name, "`key`") for name in key]
        self._by_key = self._typed_keys() if not self.log.faults else {}

    def _unmatched(self, correction: RowCorrection, key: Sequence[str]) -> Corrected:
        """Return a correction's entry as it stands until a row is found."""
        words = ", ".join(map(" ".join, zip(key, correction.key, strict=True)))
        stamp, last = digest(correction.model_dump(mode="json"))[:12], self._before.get(words)
        entry = Corrected(
            key=words,
            first_delivered=last.first_delivered if last and last.stamp == stamp else {},
            stamp=stamp,
            why=correction.why,
            is_drop=correction.drop,
        )
        if (wkt := correction.set.get(GEOMETRY)) is None:
            return entry

        # WKT with no `crs` stays in the CRS of the delivery that it first met.
        geometry = digest(wkt)[:12]
        first_crs = last.crs if last and last.geometry == geometry else None
        crs = correction.crs or first_crs or (self._read_as.crs if self._read_as else None)
        return replace(entry, geometry=geometry, crs=crs)

    def _column(self, name: str, setting: str) -> int:
        """Return the position of a published column, or log a fault if there is none."""
        names = self._features.published.names
        if (found := column_called(name, names)) is not None:
            return int(names.index(found))
        self._fault(f'{setting} names the column "{name}", but the layer has: {listed(names, 40)}.')
        return -1

    def _fault(self, sentence: str) -> None:
        if sentence not in self.log.faults:
            self.log.faults.append(sentence)

    def _typed(self, text: str | None, column: int) -> pa.Scalar:
        """Convert a correction's text to a published column's type, or raise `ArrowException`."""
        type_ = self._features.published[column].type
        return pa.scalar(text, pa.string()).cast(getattr(type_, "value_type", type_))

    def _typed_keys(self) -> dict[tuple[object, ...], int]:
        """Return each correction's position by its key, as the key's columns would hold it."""
        found = {}
        for number, correction in enumerate(self._corrections):
            with suppress(pa.ArrowException):  # no row can have that key
                values = map(self._typed, correction.key, self._key)
                typed = tuple(value.as_py() for value in values)
                if typed in found:
                    self._fault(f"There are two corrections of {self.log.entries[number].key}.")
                found[typed] = number
        return found

    def _published(self, batch: pa.RecordBatch, column: int) -> pa.Array:
        selection = self._features.selection
        values = (
            selection.column(column, batch.columns, len(batch))[0] if selection else batch[column]
        )
        return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values

    def _matches(self, batch: pa.RecordBatch) -> Iterator[tuple[int, int]]:
        """Yield each row of the batch that has a correction, with that correction's position."""
        if not self._by_key:
            return
        columns = [self._published(batch, column) for column in self._key]
        firsts = pa.array([key[0] for key in self._by_key], columns[0].type)
        for row in np.flatnonzero(np.asarray(pc.is_in(columns[0], firsts))).tolist():
            number = self._by_key.get(tuple(column[row].as_py() for column in columns))
            if number is not None:
                yield row, number

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Yield the batches without the dropped rows, and with the corrected geometry."""
        read = passed = 0
        for batch in self._features.batches:
            matches = [*self._matches(batch)]
            kept = np.ones(len(batch), bool)
            kept[[row for row, number in matches if self._corrections[number].drop]] = False
            positions = passed + np.cumsum(kept) - 1

            geometries: dict[int, pa.Scalar] = {}
            for row, number in matches:
                if (wkb := self._correct(batch, row, number, int(positions[row]))) is not None:
                    geometries[row] = wkb
            for delivered, reason in self._features.unreadable.items():
                row = delivered - read
                if 0 <= row < len(batch) and kept[row] and row not in geometries:
                    self.unreadable[int(positions[row])] = reason

            self.numbering.add(kept)
            read, passed = read + len(batch), passed + int(kept.sum())
            if geometries:
                wkb = with_values(batch.columns[-1], geometries)
                batch = batch.set_column(batch.num_columns - 1, GEOMETRY, wkb)
            yield batch if kept.all() else batch.filter(kept)

    def _correct(
        self, batch: pa.RecordBatch, row: int, number: int, position: int
    ) -> pa.Scalar | None:
        """Log one correction of a batch's row, and return the row's new WKB if it gets any."""
        correction, entry, log = self._corrections[number], self.log.entries[number], self.log
        if entry.effect is not Effect.NO_ROW and entry.key not in log.ambiguous:
            log.ambiguous.append(entry.key)
        for rule in correction.excuse:
            log.excused.setdefault(rule, {})[position] = entry.key

        one, wkb = batch.slice(row, 1), None
        values, delivered = dict[str, str](), dict[str, str]()
        for name, text in correction.set.items():
            if name == GEOMETRY:
                shape = self._as_delivered(text, entry.crs)
                wkb = pa.scalar(shapely.to_wkb(shape, flavor="iso"), pa.binary())
                log.moved[position] = entry.key
                self._require_like_others(shape, batch, row, entry.key)
                own = plain_shapes(one.columns[-1])[0].geometries()[0]
                values[name], delivered[name] = self._in_words(shape), self._in_words(own)
            elif (value := self._value(name, text, entry.key)) is not None:
                column = self._column(name, "A correction")
                name = self._features.published.names[column]
                log.values.setdefault(name, {})[position] = value
                values[name] = _shown(value)
                delivered[name] = self._delivered(one, column)

        log.entries[number] = self._matched(entry, values, delivered)
        return wkb

    def _require_like_others(
        self, shape: shapely.Geometry | None, batch: pa.RecordBatch, row: int, key: str
    ) -> None:
        """Log a fault if a corrected shape has the wrong dimension, such as a line among points."""
        start = max(row - ROWS_AROUND, 0)
        around = plain_shapes(batch.columns[-1][start : row + ROWS_AROUND])[0].geometries()
        dimensions = {*shapely.get_dimensions(around).tolist()} - {-1}
        if shape is not None and dimensions and shapely.get_dimensions(shape) not in dimensions:
            self._fault(
                f"The correction of {key} gives a {shape.geom_type}, unlike the other rows."
            )

    def _delivered(self, one: pa.RecordBatch, column: int) -> str:
        """Return a row's value in words, or its text if that would not convert."""
        if selection := self._features.selection:
            _, refused = selection.column(column, one.columns, 1)
            if refused is not None and refused[0].is_valid:
                return _shown(refused[0])
        return _shown(self._published(one, column)[0])

    def _value(self, name: str, text: str | None, key: str) -> pa.Scalar | None:
        """Return the value that a correction sets, or log a fault and return None."""
        if (column := self._column(name, "A correction")) < 0:
            return None
        try:
            return self._typed(text, column)
        except pa.ArrowException:
            type_ = self._features.published[column].type
            hint = " Write a date as 2021-05-03." if pa.types.is_temporal(type_) else ""
            self._fault(
                f'The correction of {key} sets "{name}" to {quoted(text)}, but that column '
                f"holds {type_}.{hint}"
            )
            return None

    def _matched(
        self, entry: Corrected, values: dict[str, str], delivered: dict[str, str]
    ) -> Corrected:
        """Return a correction's entry, now that its row has been found with these values."""
        first = {name: entry.first_delivered.get(name, value) for name, value in delivered.items()}
        effect = Effect.APPLIED
        if values and values == delivered:
            effect = Effect.NOT_NEEDED
        elif any(delivered[name] not in (first[name], values[name]) for name in values):
            effect = Effect.OUTDATED
        return replace(
            entry, effect=effect, values=values, delivered=delivered, first_delivered=first
        )

    def _as_delivered(self, wkt: str | None, crs: str | None) -> shapely.Geometry | None:
        """Return WKT as a geometry in the numbers that the delivery's own rows have."""
        shape, read_as = shapely.from_wkt(wkt), self._read_as
        if shape is None or crs is None or read_as is None:
            return shape

        def moved(points: Points) -> Points:
            if not same_crs(crs, read_as.crs):
                points = read_as.from_lonlat(Interpretation(crs).to_lonlat(points))
            return points[::-1] if read_as.swap_axes else points

        return _with_points(shape, moved)

    def _in_words(self, shape: shapely.Geometry | None) -> str:
        """Return a geometry as text in degrees, which is the same in whatever CRS it comes."""
        if shape is None or shape.is_empty:
            return "empty"
        if self._read_as:
            shape = _with_points(shape, self._read_as.to_lonlat)
        return _shortened(shapely.to_wkt(shape, rounding_precision=DECIMALS))


def _with_points(shape: shapely.Geometry, move: Callable[[Points], Points]) -> shapely.Geometry:
    """Return a geometry with its x and y moved, and any Z as it was."""
    coordinates = shapely.get_coordinates(shape, include_z=shape.has_z)
    coordinates[:, :2] = move(coordinates[:, :2].T.copy()).T
    return shapely.set_coordinates(copy(shape), coordinates)


def _shown(value: pa.Scalar) -> str:
    """Return a value as text. Two values give the same text only if they are the same."""
    plain = value.as_py()
    if plain is None:
        return "blank"
    return _shortened(f'"{plain}"' if isinstance(plain, str) else str(plain))


def _shortened(text: str) -> str:
    """Cut a long text short, and end it with a digest so that a change in the rest still shows."""
    if len(text) <= MOST_CHARACTERS:
        return text
    return f"{text[:MOST_CHARACTERS]}… (#{digest(text)[:6]})"
