"""A column, as a report describes it."""

from dataclasses import dataclass
from typing import Self

import pyarrow as pa

ROW_ID = b"spatial_assets:row_id"
"""The key of the field metadata that marks a column made from a format's feature ids."""
ASKED_FOR = b"asked for"
"""The value of `ROW_ID` for ids that only number the rows, and are kept only on request."""
NAMED = b"spatial_assets:named"
"""The key of the field metadata that marks a column whose codes were replaced by their names."""


@dataclass(frozen=True)
class Column:
    """A column's name and Arrow type, and what the schema check compares between versions."""

    name: str
    type: str
    kind: str
    """The family of the type, within which widths and units may change."""
    filled: bool = False
    """Whether any row has a value that is not null."""
    row_id: bool = False
    """Whether the column was made from a format's feature ids."""
    values: int | None = None
    """How many rows have a value that is not blank. Stored format 1 did not count, and has None."""
    source: str | None = None
    """Its name in the delivery, if `columns` chose it."""
    is_typed: bool = False
    """Whether `columns` declared its type, or `coded_values` made it text."""

    @classmethod
    def of(cls, field: pa.Field) -> Self:
        """Describe an Arrow field, with nothing yet known of its values."""
        marks, kind = field.metadata or {}, _kind(field.type)
        return cls(
            field.name, str(field.type), kind, row_id=ROW_ID in marks, is_typed=NAMED in marks
        )


def _kind(type_: pa.DataType) -> str:
    if pa.types.is_dictionary(type_):
        return _kind(type_.value_type)
    if pa.types.is_timestamp(type_):
        return "instant" if type_.tz else "local time"
    kinds = {
        "integer": ("int", "uint"),
        "number": ("halffloat", "float", "double", "decimal"),
        "text": ("string", "large_string", "extension<arrow.json"),
        "bytes": ("binary", "large_binary", "fixed_size_binary"),
        "list": ("list", "large_list", "fixed_size_list"),
        "date": ("date",),
        "time": ("time",),
        "struct": ("struct",),
    }
    return next((kind for kind, names in kinds.items() if str(type_).startswith(names)), str(type_))
