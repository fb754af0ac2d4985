"""SQL as words, marks and calls. SedonaDB does not show what its own parser makes of it."""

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
_NESTING = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


class Token(NamedTuple):
    kind: str
    text: str
    gap: str
    """The spaces and comments before it."""
    depth: int
    """How many brackets it lies within. A bracket lies outside itself."""

    @property
    def key(self) -> str:
        """To compare with keywords and marks, which nothing in quotes equals."""
        return self.text.lower()

    @property
    def spelling(self) -> str:
        """Without its quotes."""
        return self.text[1:-1].replace('""', '"') if self.kind in ("quoted", "text") else self.text

    @property
    def name(self) -> str:
        return folded(self.spelling) if self.kind in ("word", "quoted") else ""


class Call(NamedTuple):
    name: str
    """In lower case."""
    start: int
    end: int
    """The position of its closing bracket."""
    arguments: list[Sequence[Token]]


def tokens_of(sql: str) -> list[Token]:
    """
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
    """The position of a bracket's partner, or the last one if it has none."""
    later = range(opening + 1, len(tokens))
    return next((n for n in later if tokens[n].depth <= tokens[opening].depth), len(tokens) - 1)


def calls_in(tokens: Sequence[Token]) -> Iterator[Call]:
    """Each name before a bracket, the outer ones first."""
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
    """A function whose result differs from one time to the next, which no version may rest on."""
    bare = (token.key for token in tokens if token.key.startswith("current_"))
    names = [*(call.name for call in calls_in(tokens)), *bare]
    return next(filter(_VOLATILE.fullmatch, names), None)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
