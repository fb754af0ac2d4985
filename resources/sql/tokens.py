"""Split SQL into tokens and function calls. SedonaDB does not show what its parser makes of it."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from spatial_assets.resources.formats.core.features import folded

_TOKEN = re.compile(
    r"""(?P<gap>(?:\s|--[^\n]*|/\*.*?\*/)*+)
    (?: (?P<text> [eE]'(?:[^'\\]|\\.|'')*' | '(?:[^']|'')*' | \$(?P<tag>\w*)\$.*?\$(?P=tag)\$ )
      | (?P<quoted> "(?:[^"]|"")*" | `[^`]*` )
      | (?P<word> \w[\w\u0300-\u036f]* )
      | (?P<mark> . ) | \Z )""",
    re.S | re.X,
)
_VOLATILE = re.compile(r"now|today|random|rand|uuid|version|current_(date|time|timestamp)")
# These words are no value, and no function even before a bracket.
KEYWORDS = {
    "all", "and", "any", "as", "between", "by", "distinct", "else", "end", "except", "from",
    "having", "ilike", "in", "intersect", "is", "join", "like", "limit", "not", "offset", "on",
    "or", "qualify", "select", "some", "then", "union", "using", "values", "when", "where", "with",
}  # fmt: skip
_NESTING = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


class Token(NamedTuple):
    """One word, quoted name, string or punctuation mark of some SQL."""

    kind: str
    """`word`, `quoted` for a name in quotes, `text` for a string, or `mark` for anything else."""
    text: str
    gap: str
    """The spaces and comments before the token."""
    depth: int
    """How many brackets the token lies within. A bracket lies outside itself."""

    @property
    def key(self) -> str:
        """The text in lower case, to compare with keywords and marks.

        Any quotes are kept, so nothing in quotes equals a keyword.
        """
        return self.text.lower()

    @property
    def spelling(self) -> str:
        """The text as it was typed, without its quotes."""
        return self.text[1:-1].replace('""', '"') if self.kind in ("quoted", "text") else self.text

    @property
    def name(self) -> str:
        """A word or a quoted name with its case folded. Empty for a string or a mark."""
        return folded(self.spelling) if self.kind in ("word", "quoted") else ""


class Call(NamedTuple):
    """A name and the bracket after it, as in a function call. Positions count tokens."""

    name: str
    """The function's name, in lower case."""
    start: int
    """The position of its name."""
    end: int
    """The position of its closing bracket."""
    arguments: list[Sequence[Token]]


def tokens_of(sql: str) -> list[Token]:
    """Split SQL into tokens. Spaces and comments are kept as the `gap` of the token after them.

    >>> [token.text for token in tokens_of("f('a, b') -- g()")]
    ['f', '(', "'a, b'", ')']
    """
    tokens, depth = [], 0
    for found in _TOKEN.finditer(sql):
        if (kind := found.lastgroup) and kind != "gap":
            step = _NESTING.get(found[kind], 0)
            tokens.append(Token(kind, found[kind], found["gap"], depth + min(step, 0)))
            depth += step
    return tokens


def closing(tokens: Sequence[Token], opening: int) -> int:
    """Return the position of the bracket that closes this one, or else of the last token."""
    later = range(opening + 1, len(tokens))
    return next((n for n in later if tokens[n].depth <= tokens[opening].depth), len(tokens) - 1)


def calls_in(tokens: Sequence[Token]) -> Iterator[Call]:
    """Yield a call for each name that a bracket follows, with outer calls before inner ones."""
    for start, token in enumerate(tokens[:-1]):
        if token.name and tokens[start + 1].key == "(":
            end = closing(tokens, start + 1)
            commas = [
                n
                for n in range(start, end)
                if tokens[n].key == "," and tokens[n].depth == token.depth + 1
            ]
            spans = zip([start + 1, *commas], [*commas, end], strict=True)
            yield Call(token.name, start, end, [tokens[a + 1 : b] for a, b in spans])


def volatile(tokens: Sequence[Token]) -> str | None:
    """Return the name of a function in the SQL whose result differs from run to run, or None.

    No version may rest on such a function. Examples are `now` and `random`.
    """
    bare = (token.key for token in tokens if token.key.startswith("current_"))
    names = [*(call.name for call in calls_in(tokens)), *bare]
    return next(filter(_VOLATILE.fullmatch, names), None)


def quoted(name: str) -> str:
    """Return a name as an SQL identifier, in double quotes."""
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """Return text as an SQL string, in single quotes."""
    return "'" + text.replace("'", "''") + "'"
