"""`columns`: which of a delivery's columns are published, under which names, as which types."""

import re
import unicodedata
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spatial_assets.checks.core.scan import BadValues, PublishedColumn
from spatial_assets.geo.geometry.arrays import Mask
from spatial_assets.resources.formats.core.conversion import TYPES, converted, result_type
from spatial_assets.resources.formats.core.features import (
    GEOMETRY,
    DecimalStyle,
    distinct_names,
    folded,
)

MOST_QUOTED_CHARACTERS = 60


@dataclass(frozen=True)
class ColumnChoice:
    """One column to publish: its name, the delivered column it comes from, and any type for it."""

    name: str
    source: str
    type: str | None = None
    format: str | None = None

    @property
    def needs_text(self) -> bool:
        """Whether the reader must leave the column's text as it was delivered."""
        return self.type == "text" or self.format is not None


def computed_name(name: str) -> str:
    """Return the name under which a computed column is added to the delivered columns."""
    return f"{name} (computed)"


def column_called(word: str, names: Sequence[str]) -> str | None:
    """Return the name that is spelt as `word`, or else the only one that differs just in case.

    The result is None if there is no such name, or if there are several.
    """
    if word in names:
        return word
    alike = [name for name in names if folded(name) == folded(word)]
    return alike[0] if len(alike) == 1 else None


def snake_case(name: str) -> str:
    """Return a column's name in snake case, or "column" if it has no letters or digits.

    >>> [snake_case(n) for n in ("LandUse", "SHAPE.STArea()", "Größe (m²)", "zipID2", "2020 %")]
    ['land_use', 'shape_st_area', 'größe_m2', 'zip_id2', '2020']
    """
    spaced = re.sub(
        r"(?<=[a-z\d])(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name
    )
    return (
        re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", spaced).lower()).strip("_") or "column"
    )


class Selection:
    """Picks, renames and converts a delivery's columns.

    An instance serves for one pass, and gathers in `bad_values` the values that would not convert.
    A chosen column that was not delivered is null.
    """

    def __init__(
        self,
        delivered: pa.Schema,
        choices: Sequence[ColumnChoice],
        *,
        keeps_others: bool,
        in_snake_case: bool,
        decimal_style: DecimalStyle,
    ) -> None:
        self._decimal_style, self._delivered = decimal_style, delivered
        positions = [self._position_of(choice.source) for choice in choices]
        # A computed column takes the place of a delivered column of its name.
        computed = [
            choice.name for choice in choices if choice.source == computed_name(choice.name)
        ]
        used = {*positions, *map(self._position_of, computed)}
        others = [n for n in range(len(delivered)) if keeps_others and n not in used]
        names = [delivered[n].name for n in others]
        taken = [GEOMETRY, *(choice.name for choice in choices)]
        names = distinct_names(
            map(snake_case, names) if in_snake_case else names, taken, fold_case=True
        )

        self._columns = [
            *zip(choices, positions, strict=True),
            *(
                (ColumnChoice(name, delivered[n].name), n)
                for name, n in zip(names, others, strict=True)
            ),
        ]
        self.schema = pa.schema([self._field(*column) for column in self._columns])
        self.bad_values = BadValues()
        self.corrected: Mapping[str, Container[int]] = {}
        """By published column, the rows that a correction sets. Their values need not convert."""

    def _position_of(self, source: str) -> int | None:
        name = column_called(source, self._delivered.names)
        return None if name is None else self._delivered.names.index(name)

    def _field(self, choice: ColumnChoice, position: int | None) -> pa.Field:
        field = pa.field("", pa.string()) if position is None else self._delivered[position]
        type_ = result_type(field.type, choice.type) if choice.type else field.type
        return field.with_name(choice.name).with_type(type_).with_nullable(True)

    @property
    def selected(self) -> list[PublishedColumn]:
        """Where each published column comes from, for the checks."""
        return [
            PublishedColumn(
                choice.name,
                choice.source if n is None else self._delivered[n].name,
                is_missing=n is None,
                is_typed=choice.type is not None,
            )
            for choice, n in self._columns
        ]

    def as_declared(self, name: str, values: pa.Array) -> tuple[pa.Array, Mask]:
        """Return a delivered column in the first type declared for it, and which rows fail.

        A column with no declared type is returned as it is.
        """
        for choice, position in self._columns:
            if choice.type and position is not None and self._delivered[position].name == name:
                typed, refused = converted(values, choice.type, choice.format, self._decimal_style)
                return typed, np.asarray(refused.is_valid())
        return values, np.zeros(len(values), bool)

    def apply(self, columns: Sequence[pa.Array], rows: int, first_row: int) -> list[pa.Array]:
        """Return the published columns of one batch, and note the values that do not convert.

        `columns` are the delivered attributes, `rows` is the batch's length, and `first_row` is the
        position of its first row in the pass.
        """
        result = []
        for number, (choice, _) in enumerate(self._columns):
            values, refused = self.column(number, columns, rows)
            if refused is not None:
                self._note(choice, refused, first_row)
            result.append(values)
        return result

    def column(
        self, number: int, columns: Sequence[pa.Array], rows: int
    ) -> tuple[pa.Array, pa.Array | None]:
        """Return one published column of a batch, with any text in it that would not convert."""
        choice, position = self._columns[number]
        values = pa.nulls(rows, self.schema[number].type) if position is None else columns[position]
        if choice.type:
            return converted(values, choice.type, choice.format, self._decimal_style)
        return values, None

    def _note(self, choice: ColumnChoice, refused: pa.Array, first_row: int) -> None:
        if refused.null_count == len(refused):
            return
        corrected = self.corrected.get(choice.name, ())
        rows = np.flatnonzero(np.asarray(refused.is_valid()))
        if corrected:
            rows = rows[[first_row + row not in corrected for row in rows.tolist()]]
        texts = pc.utf8_slice_codeunits(refused.take(rows), 0, MOST_QUOTED_CHARACTERS)
        wanted = TYPES[str(choice.type)].in_words
        reasons = (f'"{text}" in column "{choice.source}" is not {wanted}' for text in texts)
        self.bad_values.add(rows + first_row, reasons)
