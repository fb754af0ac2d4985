"""Give a column of text the one type that loses nothing of it, or leave it as text.

This is for text that people have typed, with nothing to say what it means, so it must refuse
whatever can be read in two ways. Where a user or a service declares a type, `conversion.py` or
`pages/columns.py` can accept more, and the same text may rightly give another result.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from enum import Enum

import pyarrow as pa
import pyarrow.compute as pc

from spatial_assets.resources.formats.core import temporal

NO_VALUE = ("", "na", "n/a", "nan", "null", "none", "-")
# A value with a leading zero or a plus is a code or a phone number. `_SHORT` has at most 15
# digits, since a float would round more.
_WHOLE, _SHORT = r"-?(0|[1-9]\d*)", r"-?(0|[1-9]\d{0,14})"
_SPACE = "[\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}']"
_SPACED = rf"-?[1-9]\d{{0,2}}({_SPACE}\d{{3}}){{1,4}}"
_PADDED = r"[.,]\d*[1-9]0+$"
FORMULA_ERROR = r"#[A-Z/0]+[!?]?"
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
DAY_FIRST, MONTH_FIRST = "day first", "month first"

Batches = Callable[[], Iterable[pa.RecordBatch]]


@dataclass(frozen=True)
class Notation:
    """One way in which people write values of a type, such as dates with the day first."""

    type: pa.DataType
    pattern: str
    rewrites: tuple[tuple[str, str], ...] = ()
    """Patterns and their replacements, which turn a value into text that Arrow can cast."""
    order: str | None = None
    """`DAY_FIRST` or `MONTH_FIRST`, for the two notations that some dates fit alike."""

    def read(self, text: pa.Array) -> pa.Array:
        """Parse a column that `fits`, with null for blanks and the words that stand for none."""
        return self._parse(values_of(text))

    def _parse(self, values: pa.Array) -> pa.Array:
        for pattern, replacement in self.rewrites:
            values = pc.replace_substring_regex(values, pattern, replacement)
        return values.cast(self.type)

    def matches(self, values: pa.Array) -> pa.Array:
        """Return which values match the pattern from end to end."""
        return pc.match_substring_regex(values, f"^(?:{self.pattern})$")

    def fits(self, values: pa.Array) -> bool:
        """Whether every value matches the pattern and can be parsed."""
        if pc.all(self.matches(values)).as_py() is False:
            return False
        try:
            self._parse(values)
        except pa.ArrowInvalid:
            return False
        return True


def _decimals(mark: str, separator: str, digits: str = r"\d+") -> Notation:
    """Return the form of numbers with this decimal `mark` and thousands `separator`.

    The separator counts only in a number that has decimals too, since 10,200 may be a list.
    """
    plain = rf"({_SHORT}|{_SPACED})([{mark}]{digits})?"
    grouped = rf"-?[1-9]\d{{0,2}}([{separator}]\d{{3}}){{1,4}}[{mark}]\d+"
    exponent = rf"-?\d[{mark}]\d+[eE][+-]?\d\d?|-?\d[eE][+-]\d\d"
    rewrites = ((f"[{separator}]|{_SPACE}", ""), (",", "."))
    return Notation(pa.float64(), f"{plain}|{grouped}|{exponent}", rewrites)


def _dates(pattern: str, iso: str, *first: tuple[str, str]) -> Notation:
    """Return a form of date. `iso` reorders its three numbers, after the rewrites in `first`."""
    padded = (r"-(\d)\b", r"-0\1")
    return Notation(pa.date32(), pattern, (*first, (r"^(\d+)\D(\d+)\D(\d+)$", iso), padded))


_INTEGER = Notation(pa.int64(), f"{_WHOLE}|{_SPACED}", ((_SPACE, ""),))
_POINT, _COMMA = _decimals(".", ","), _decimals(",", ".")
# In a file with decimal commas, 1.234 is as likely to be a whole number.
_POINT_BESIDE_COMMAS = Notation(pa.float64(), rf"{_SHORT}(\.(\d\d?|\d{{4,}}))?|-?0\.\d+")
# A program either drops the zeros at the end of every number, or gives every number as many
# decimals. A column with 10,20 beside 3,7 does neither, so its commas may not be decimal marks.
_EVEN_COMMAS = [
    _decimals(",", ".", digits) for digits in (r"\d*[1-9]", *(rf"\d{{{n}}}" for n in range(1, 16)))
]
# Values that look like numbers but fit no form. This serves only to say why a column stays text.
_UNCLEAR = Notation(pa.string(), rf"{_WHOLE}([.,]\d+)*|{FORMULA_ERROR}")
_OTHERS = [
    Notation(pa.bool_(), "(?i)true|false"),
    _dates(r"\d{4}[-/]\d\d?[-/]\d\d?", r"\1-\2-\3"),
    replace(_dates(r"\d\d?[./-]\d\d?[./-]\d{4}", r"\3-\2-\1"), order=DAY_FIRST),
    replace(_dates(r"\d\d?[/-]\d\d?[/-]\d{4}", r"\3-\1-\2"), order=MONTH_FIRST),
    _dates(
        r"\d\d?[ -][A-Za-z]{3}[ -]\d{4}",
        r"\3-\2-\1",
        *((f"(?i){month}", str(number)) for number, month in enumerate(_MONTHS.split(), 1)),
    ),
    *(
        Notation(moment, r"\d{4}-\d\d-\d\d([T ]\d\d:.*)?")
        for moment in temporal.TYPES["OFTDateTime"]
    ),
]


def values_of(text: pa.Array) -> pa.Array:
    """Return the text trimmed, with null for blanks and for the words that stand for none."""
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(NO_VALUE)), None, text)


@dataclass(frozen=True)
class InferredTypes:
    """What `infer` has found out about some columns of text."""

    forms: Mapping[str, Notation]
    """The form of each column that has a type other than text."""
    doubts: Mapping[str, str]
    """Why each of these columns stays text, although it looks like something else."""
    blank: Collection[str]
    """The columns that have no values."""
    as_before: Collection[str]
    """The columns of dates that fit either order of day and month, read as in the last version."""


class NumberNotations(Enum):
    """What marks a table's decimals. Each value lists the forms of number to try."""

    POINT = (_POINT,)
    COMMA = (_COMMA, _POINT_BESIDE_COMMAS)
    PERHAPS_COMMA = (*_EVEN_COMMAS, _POINT_BESIDE_COMMAS)


def infer(
    batches: Batches,
    names: Collection[str],
    mark: NumberNotations = NumberNotations.POINT,
    date_orders: Mapping[str, str] | None = None,
) -> InferredTypes:
    """Find the form, if any, that fits every value in each of the named columns of text.

    `batches` is called once, and again if a column has decimals that end in a zero.
    `date_orders` decides between day and month where a column's own values do not.
    """
    decimals = mark.value
    fitting = {name: [_INTEGER, *decimals, *_OTHERS, _UNCLEAR] for name in names}
    examples: dict[str, str] = {}
    padded = set()
    for batch in batches():
        for name in (name for name, forms in fitting.items() if forms):
            values = values_of(batch[name]).drop_null()
            if len(values):
                first = fitting[name][0]
                fitting[name] = [form for form in fitting[name] if form.fits(values)]
                examples.setdefault(name, values[0].as_py())
                if fitting[name][:1] == [_UNCLEAR] and first is not _UNCLEAR:
                    odd = values.filter(pc.invert(decimals[0].matches(values)))
                    examples[name] = (odd or values)[0].as_py()
                if fitting[name] and pc.any(pc.match_substring_regex(values, _PADDED)).as_py():
                    padded.add(name)

    as_before = []
    for name, order in (date_orders or {}).items():
        ordered = {form.order: form for form in fitting.get(name, ()) if form.order}
        if name in examples and len(ordered) > 1:
            fitting[name] = [ordered[order]]
            as_before.append(name)

    forms = {name: fitting[name][0] for name in examples if fitting[name]}
    doubts = {
        name: f'"{examples[name]}" can be read in two ways'
        for name in forms
        if sum(form.type == pa.date32() for form in fitting[name]) > 1
    } | {n: f'"{examples[n]}" is not plainly a number' for n in forms if forms[n] is _UNCLEAR}

    numbers = {n: form for n, form in forms.items() if n in padded and form.type == pa.float64()}
    doubts |= _merging(batches, numbers) if numbers else {}
    typed = {name: form for name, form in forms.items() if name not in doubts}
    blank = [name for name in names if name not in examples]
    return InferredTypes(typed, doubts, blank, as_before)


def _merging(batches: Batches, forms: Mapping[str, Notation]) -> dict[str, str]:
    """Return a reason for each column in which two values would become one number.

    The codes 4001.1 and 4001.10 are an example.
    """
    spellings: dict[str, list[pa.Array]] = {name: [] for name in forms}
    for batch in batches():
        for name, found in spellings.items():
            values = values_of(batch[name]).drop_null().unique()
            found.append(values.filter(pc.match_substring_regex(values, r"[.,]\d*[1-9]0*$")))

    doubts = {}
    for name, found in spellings.items():
        texts = pa.concat_arrays(found).unique()
        counts = pc.value_counts(numbers := forms[name].read(texts))
        if len(counts) < len(texts):
            shared = counts.field("values").filter(pc.greater(counts.field("counts"), 1))[0]
            a, b, *_ = texts.filter(pc.equal(numbers, shared)).to_pylist()
            doubts[name] = f'"{a}" and "{b}" would be one number'
    return doubts
