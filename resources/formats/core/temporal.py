"""Give dates and times their types. GDAL's own conversion drops offsets and microseconds."""

from collections.abc import Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

TYPES = {
    "OFTDate": [pa.date32()],
    "OFTTime": [pa.time64("us")],
    "OFTDateTime": [pa.timestamp("us", "UTC"), pa.timestamp("us")],
}


def parse(text: pa.Array, type_: pa.DataType) -> pa.Array:
    """Parse ISO 8601 text as `type_`. Raises `pa.ArrowInvalid` if any value does not fit."""
    if pa.types.is_time(type_):
        return (
            pc.binary_join_element_wise("1970-01-01T", text, "").cast("timestamp[us]").cast(type_)
        )
    return text.cast(type_)


def fitting(text: pa.Array, types: list[pa.DataType]) -> list[pa.DataType]:
    """Return those of `types` that can hold every value of the text."""

    def fits(type_: pa.DataType) -> bool:
        try:
            parse(text, type_)
        except pa.ArrowInvalid:
            return False
        return True

    return list(filter(fits, types))


def infer_types(
    batches: Iterable[pa.RecordBatch], columns: Mapping[str, str]
) -> dict[str, pa.DataType]:
    """Return the first type that fits all the values of each column of dates or times.

    `columns` gives each column's OGR type. A column that no type fits, such as one that mixes zoned
    and local times, is left out and so stays text.
    """
    options = {name: TYPES[ogr_type] for name, ogr_type in columns.items()}
    for batch in batches:
        options = {name: fitting(batch[name], types) for name, types in options.items()}
    return {name: types[0] for name, types in options.items() if types}
