"""A SQL condition on each row, evaluated by SedonaDB a batch at a time."""

import re
import time
import unicodedata
from datetime import timedelta
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spatial_assets.resources.errors import ConfigError, Defect, DeliveryError, TimeLimitError
from spatial_assets.resources.formats.core.batches import without_views
from spatial_assets.resources.formats.core.features import GEOMETRY, GEOMETRY_FIELD, free_name
from spatial_assets.resources.formats.core.plain_shapes import plain_shapes
from spatial_assets.resources.formats.core.selection import column_called
from spatial_assets.resources.sql.dialect import in_dialect, unsupported
from spatial_assets.resources.sql.engine import Engine, QueryError
from spatial_assets.resources.sql.query_result import geometry_metadata
from spatial_assets.resources.sql.tokens import tokens_of, volatile
from spatial_assets.wording import listed

_WKB = {"ARROW:extension:name": "geoarrow.wkb", "ARROW:extension:metadata": "{}"}
_COMPARED = (
    r"""(?i)(?<!\w){column}"?\s*([<>]=?|(not\s+)?between)\s*{value}"""
    r"""|{value}\s*[<>]=?\s*"?{column}(?!\w)"""
)


class _Ordering(NamedTuple):
    """A kind of value with which a column of text cannot safely be compared by `<` or BETWEEN.

    Against such a value, the engine orders text by the alphabet, or casts it as it likes.
    """

    noun: str
    value: str
    """A regular expression for such a value in a condition."""
    misleading: str
    """A regular expression for the text that would be compared wrongly."""


_DATES = _Ordering("a date", r"'\d{4}-\d\d[^']*'", r"^(\d{0,3}\D|\d{4}[^-])")
_NUMBERS = _Ordering("a number", r"-?[\d.]+", r"\d\.\d{3}$")
_REMEDY = "Give the column a `type` in `columns`."
_NO_FIELD = re.compile(r'No field named "?(.*?)"?\.(?: |$)')


class MissingColumnError(DeliveryError):
    """A condition names a column that the delivery lacks."""

    def __init__(self, column: str, message: str) -> None:
        super().__init__(message, Defect.SETTING)
        self.column = column


def require_one_condition(condition: str) -> str:
    """Return the text if it is one repeatable condition on a row, or else raise `ValueError`.

    That is as far as a condition can be checked without a delivery.

    >>> require_one_condition("use = 'select;' and now > 3")
    "use = 'select;' and now > 3"
    """
    tokens = tokens_of(condition)
    if any(token.depth < 0 or token.key in (";", "select") for token in tokens):
        raise ValueError("give one condition or expression on a row, with no SELECT")
    if any((a.key, b.key) == ("over", "(") for a, b in pairwise(tokens)):
        raise ValueError("OVER looks at other rows, so it needs an `sql` layer of its own")
    if function := volatile(tokens):
        raise ValueError(f"{function} would give another result each time that a delivery is read")
    if fault := unsupported(tokens):
        raise ValueError(fault)
    return condition


class Expression:
    """An SQL expression on each row of a delivery, such as that of a computed column.

    It may spell column names in any case. The geometry is as delivered, and has no SRID.

    Args:
        setting: What error messages call the expression, such as `where`.
        decimal_comma: Whether the delivery writes its numbers with a decimal comma.

    Raises:
        DeliveryError: It names a column that the delivery lacks, or fails on a value.
        ConfigError: The text is not such an expression.
        TimeLimitError: The batches so far have together taken longer than `timeout`.
    """

    _TEST = "IS NULL"
    """The SQL that follows the expression to make it a condition, for a trial after WHERE."""

    def __init__(
        self,
        engine: Engine,
        setting: str,
        text: str,
        attributes: pa.Schema,
        timeout: timedelta,
        *,
        decimal_comma: bool,
    ) -> None:
        self._engine, text = engine, in_dialect(unicodedata.normalize("NFC", text))
        self._setting, self._names = setting, attributes.names
        self._timeout, self._spent_s = timeout, 0.0

        spelt = (token.spelling for token in tokens_of(text) if token.name)
        known = [*self._names, GEOMETRY]
        self._columns = {word: name for word in spelt if (name := column_called(word, known))}
        self.columns = set(self._columns.values())
        """The columns that the expression uses, by their names in the delivery."""
        self._orderings = [
            (word, ordering)
            for word in self._columns
            for ordering in ([_DATES, _NUMBERS] if decimal_comma else [_DATES])
            if re.search(_COMPARED.format(column=re.escape(word), value=ordering.value), text)
        ]

        self._row = free_name("row", self._columns)
        self._query = f'SELECT "{self._row}", ({text}\n) AS "{self._row}_holds" FROM delivery'
        empty = pa.RecordBatch.from_pylist([], attributes.append(GEOMETRY_FIELD))
        # Only after WHERE does the engine refuse what looks beyond one row, such as max().
        self._ask(f"SELECT 1 FROM delivery WHERE ({text}\n) {self._TEST}", empty, ConfigError)

    def _table_of(self, batch: pa.RecordBatch) -> pa.Table:
        """Return row numbers and the columns that the expression names, spelt as it spells them."""
        fields, columns = [pa.field(self._row, pa.int64())], [pa.array(np.arange(len(batch)))]
        for word, name in self._columns.items():
            values = plain_shapes(batch[name])[0].column() if name == GEOMETRY else batch[name]
            if pa.types.is_string(values.type) or pa.types.is_large_string(values.type):
                values = pc.utf8_normalize(values, "NFC")
                self._require_order(word, values)
            fields.append(pa.field(word, values.type, metadata=_WKB if name == GEOMETRY else None))
            columns.append(values)
        return pa.table(columns, schema=pa.schema(fields))

    def _require_order(self, word: str, text: pa.Array) -> None:
        """Refuse a column of text that would be compared wrongly with a date or a number."""
        for ordering in (ordering for each, ordering in self._orderings if each == word):
            if len(odd := text.filter(pc.match_substring_regex(text, ordering.misleading))):
                raise DeliveryError(
                    f'`{self._setting}` compares "{self._columns[word]}" with {ordering.noun}, '
                    f'but that column is text, such as "{odd[0].as_py()[:40]}". {_REMEDY}',
                    Defect.SETTING,
                )

    def evaluate(self, batch: pa.RecordBatch) -> pa.Array:
        """Return the expression's value for each row of a batch."""
        result = self._ask(self._query, batch, DeliveryError)
        if geometry_metadata(result.field(1)) is not None:
            raise ConfigError(
                f"`{self._setting}` gives a geometry. Wrap the expression in ST_AsText(...)."
            )
        result = result.cast(pa.schema(f.with_type(without_views(f.type)) for f in result.schema))
        return result.sort_by(self._row).column(1).combine_chunks()

    def _ask(
        self, query: str, batch: pa.RecordBatch, kind: type[ConfigError | DeliveryError]
    ) -> pa.Table:
        """Run a query on a batch, within the time that is left. `kind` is the error for a fault."""
        table, began = self._table_of(batch), time.monotonic()
        try:
            left_s = max(self._timeout.total_seconds() - self._spent_s, 0)
            return self._engine.query(query, left_s, delivery=table)
        except TimeoutError:
            raise TimeLimitError(f"`{self._setting}`", self._timeout) from None
        except QueryError as error:
            if missing := _NO_FIELD.search(str(error)):
                raise MissingColumnError(
                    missing[1],
                    f'`{self._setting}` names the column "{missing[1]}", which the delivery lacks. '
                    f"It has: {listed(self._names, 40)}. Text goes in single quotes.",
                ) from None

            cause = str(error).strip().split("caused by\n")[-1].splitlines()[0]
            cause = re.sub(
                r'^(\w+ ?[eE]rror: )+|^ParserError\("|"\)$| at Line: \d+, Column: \d+', "", cause
            )
            message = f"`{self._setting}` cannot be evaluated: {cause.rstrip('.')}."
            if kind is ConfigError:
                raise ConfigError(message) from None
            if "cast string" in cause:
                message += f" A column has been read as text. {_REMEDY}"
            raise DeliveryError(message, Defect.SETTING) from None
        finally:
            self._spent_s += time.monotonic() - began


class Condition(Expression):
    """An expression that is true, false or null in each row, such as a layer's `where`."""

    _TEST = ""

    def evaluate(self, batch: pa.RecordBatch) -> pa.Array:
        """Return the condition's value for each row of a batch: true, false or null."""
        return super().evaluate(batch).cast(pa.bool_())
