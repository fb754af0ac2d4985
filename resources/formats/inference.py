"""Give a column of a table's text the one type that fits every value, or leave it as text."""

from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from resources.formats import temporal

NO_VALUE = ("", "na", "n/a", "nan", "null", "none", "-", "#n/a")
_FORMULA_ERRORS = ("#div/0!", "#value!", "#ref!")
# With a leading zero or a plus it is a code or a phone number. A float would round more digits.
_WHOLE, _SHORT = r"-?(0|[1-9]\d*)", r"-?(0|[1-9]\d{0,14})"
_EXPONENT = r"-?\d\.\d+[eE][+-]?\d{1,2}|-?\d[eE][+-]\d\d"
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"


@dataclass(frozen=True)
class Form:
    """One way in which people write values of a type."""

    type: pa.DataType
    pattern: str
    rewrites: tuple[tuple[str, str], ...] = ()
    decimal_mark: str | None = None

    def parse(self, text: pa.Array) -> pa.Array:
        for pattern, replacement in self.rewrites:
            text = pc.replace_substring_regex(text, pattern, replacement)
        return text.cast(self.type)

    def read(self, text: pa.Array) -> pa.Array:
        return self.parse(values_of(text))

    def fits(self, text: pa.Array) -> bool:
        if pc.all(pc.match_substring_regex(text, f"^(?:{self.pattern})$")).as_py() is False:
            return False
        try:
            self.parse(text)
        except pa.ArrowInvalid:
            return False
        return True


def _numbers(mark: str, separator: str) -> list[Form]:
    grouped = rf"{_SHORT}|-?[1-9]\d{{0,2}}([{separator}]\d{{3}}){{1,2}}"
    rewrites = ((f"[{separator}]", ""), (",", "."))
    exponent = f"|{_EXPONENT}" * (mark == ".")
    return [
        Form(pa.int64(), grouped, rewrites, mark),
        Form(pa.float64(), rf"({grouped})([{mark}]\d+)?{exponent}", rewrites, mark),
    ]


def _dates(pattern: str, iso: str, *first: tuple[str, str]) -> Form:
    padded = (r"-(\d)\b", r"-0\1")
    return Form(pa.date32(), pattern, (*first, (r"^(\d+)\D(\d+)\D(\d+)$", iso), padded))


_SPACES = "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}'"
FORMS = [
    Form(pa.int64(), _WHOLE),
    *_numbers(".", "," + _SPACES),
    *_numbers(",", "." + _SPACES),
    Form(pa.bool_(), "(?i)true|false"),
    _dates(r"\d{4}[-/]\d\d?[-/]\d\d?", r"\1-\2-\3"),
    _dates(r"\d\d?[./-]\d\d?[./-]\d{4}", r"\3-\2-\1"),
    _dates(r"\d\d?[/-]\d\d?[/-]\d{4}", r"\3-\1-\2"),
    _dates(
        r"\d\d?[ -][A-Za-z]{3}[ -]\d{4}",
        r"\3-\2-\1",
        *((f"(?i){month}", str(number)) for number, month in enumerate(_MONTHS.split(), 1)),
    ),
    *(Form(moment, r"\d{4}-\d\d-\d\d([T ]\d\d:.*)?") for moment in temporal.TYPES["OFTDateTime"]),
]


def values_of(text: pa.Array, blanks: tuple[str, ...] = NO_VALUE + _FORMULA_ERRORS) -> pa.Array:
    """Trimmed, with null for blanks and for the words that stand for none."""
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(blanks)), None, text)


@dataclass
class Inference:
    """The forms that a column's values have all had so far."""

    forms: list[Form] = field(default_factory=lambda: FORMS)
    example: str | None = None
    """One with a point or a comma, if there is any."""

    def see(self, values: pa.Array) -> None:
        self.forms = [form for form in self.forms if form.fits(values)]
        marked = values.filter(pc.match_substring_regex(values, "[.,]"))
        if len(marked) or (self.example is None and values.null_count < len(values)):
            self.example = (marked or values.drop_null())[0].as_py()

    def readings(self, decimal_mark: str | None) -> list[Form]:
        """More than one if the column is ambiguous. `decimal_mark` is that of the coordinates."""
        if self.example is None:
            return []
        if self.forms[:1] == FORMS[:1]:
            return FORMS[:1]
        numbers = {form.decimal_mark: form for form in self.forms[::-1] if form.decimal_mark}
        if len(numbers) == 2 and not set(self.example) & set(".,"):
            return [numbers["."]]
        if len(numbers) == 2 and decimal_mark:
            # Coordinates often come from another program, so they settle it only for decimals.
            agreed = numbers[decimal_mark]
            return [agreed] if decimal_mark in self.example else [*numbers.values()]
        return [*numbers.values()] or [f for f in self.forms if f.type == self.forms[0].type]
