"""Whether the columns that consumers rely on are still there."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from checks.verdicts import Check, Result

ROW_ID = b"spatial_assets:row_id"
"""Field metadata on a column made from a format's feature ids, which come and go with edits."""


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    kind: str
    """The family of the type, within which widths and units may change."""
    filled: bool = False
    row_id: bool = False

    @classmethod
    def of(cls, field: pa.Field) -> Self:
        return cls(
            field.name, str(field.type), _kind(field.type), row_id=ROW_ID in (field.metadata or {})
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


def compatible(before: Column, now: Column) -> bool:
    """Text formats infer types from values, so nulls and whole numbers say nothing of the type."""
    if before.kind == now.kind or not (before.filled and now.filled):
        return True
    return {before.kind, now.kind} == {"integer", "number"}


def judge_schema(columns: Sequence[Column], last: Sequence[Column] | None) -> Result:
    if last is None:
        return Result(Check.SCHEMA, True, "There is no earlier schema to keep to.")
    now = {column.name: column for column in columns}
    faults = []
    for before in last:
        if before.name not in now:
            if not before.row_id:
                faults.append(f'column "{before.name}" is gone')
        elif not compatible(before, now[before.name]):
            faults.append(
                f'column "{before.name}" was {before.type} and is {now[before.name].type}'
            )
    added = ", ".join(f'"{name}"' for name in now if name not in {column.name for column in last})
    news = f" New: {added}." if added else ""
    if faults:
        return Result(
            Check.SCHEMA, False, f"Against the last good version, {'; '.join(faults)}.{news}"
        )
    return Result(Check.SCHEMA, True, f"Every column of the last good version is there.{news}")
