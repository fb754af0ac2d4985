"""Find the additions, subtractions and multiplications in some SQL, each with its two operands."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from spatial_assets.resources.sql.tokens import KEYWORDS, Token, closing

_PRODUCT, _SUM = ("*", "/", "%"), ("+", "-")
_TIME_UNIT = re.compile(r"(year|month|week|day|hour|minute|second)s?")


class Operation(NamedTuple):
    """An operator and its operands, by the positions of tokens."""

    start: int
    """The first token of the left operand."""
    operator: int
    end: int
    """The last token of the right operand."""


def operations_in(tokens: Sequence[Token]) -> list[Operation]:
    """Return each `+`, `-` and `*` that has two operands, with inner operations before outer ones.

    >>> from spatial_assets.resources.sql.tokens import tokens_of
    >>> tokens = tokens_of("SELECT *, a - t.b * f(c + 1) / 2")
    >>> ["".join(t.text for t in tokens[o.start : o.end + 1]) for o in operations_in(tokens)]
    ['c+1', 't.b*f(c+1)', 'a-t.b*f(c+1)/2']
    """
    found = _Scanner(tokens).operations(0, len(tokens))
    return sorted(found, key=lambda each: each.end - each.start)


def end_of_aggregate(tokens: Sequence[Token], end: int) -> int:
    """Return a call's last token with any FILTER or OVER clause, given its closing bracket."""
    while end + 2 < len(tokens) and tokens[end + 1].key in ("filter", "over"):
        end = closing(tokens, end + 2) if tokens[end + 2].key == "(" else end + 2
    return end


class _Scanner:
    """Walks tokens from left to right, and takes each run of operands and operators as it comes."""

    def __init__(self, tokens: Sequence[Token]) -> None:
        self._tokens = tokens

    def _key(self, position: int) -> str:
        return self._tokens[position].key if position < len(self._tokens) else ""

    def operations(self, start: int, stop: int) -> Iterator[Operation]:
        """Yield the operations from the token at `start` to just before `stop`, at any depth."""
        position = start
        while position < stop:
            operands = self._run_at(position)
            yield from self._between(operands)
            for first, last in operands:
                yield from self._within(first, last)
            position = operands[-1][1] + 1 if operands else position + 1

    def _run_at(self, position: int) -> list[tuple[int, int]]:
        """Return the first and last token of each operand in a run such as `a * b + c`."""
        operands: list[tuple[int, int]] = []
        while (end := self._end_of_operand(position)) is not None:
            operands.append((position, end))
            if self._key(end + 1) not in _PRODUCT + _SUM:
                break
            position = end + 2
        return operands

    def _between(self, operands: Sequence[tuple[int, int]]) -> Iterator[Operation]:
        """Yield a run's own operations. A product binds more tightly, and both go left to right."""
        product_start = operands[0][0] if operands else 0
        for number, (first, last) in enumerate(operands[1:], 1):
            operator = first - 1
            if self._key(operator) == "*":
                yield Operation(product_start, operator, last)
            elif self._key(operator) in _SUM:
                product_start, end = first, last
                for later_first, later_last in operands[number + 1 :]:
                    if self._key(later_first - 1) in _SUM:
                        break
                    end = later_last
                yield Operation(operands[0][0], operator, end)

    def _within(self, first: int, last: int) -> Iterator[Operation]:
        """Yield the operations inside an operand's brackets, or inside its CASE."""
        position = first
        while position <= last:
            if self._key(position) in ("(", "[", "case"):
                end = self._end_of_group(position)
                yield from self.operations(position + 1, end)
                position = end
            position += 1

    def _end_of_group(self, position: int) -> int:
        """Return the bracket or the END that closes the bracket or CASE at this position."""
        if self._key(position) != "case":
            return closing(self._tokens, position)
        depth = 0
        for later in range(position, len(self._tokens)):
            depth += {"case": 1, "end": -1}.get(self._key(later), 0)
            if not depth:
                break
        return later

    def _end_of_operand(self, position: int) -> int | None:
        """Return the last token of the operand that begins here, or None if none does."""
        while self._key(position) in (*_SUM, "."):  # a sign, or the point of .5
            position += 1
        key = self._key(position)
        if key in ("(", "[", "case"):
            return self._end_of_suffixes(self._end_of_group(position))
        if not key or key in KEYWORDS or self._tokens[position].kind == "mark":
            return None
        if self._key(position + 1).startswith("'"):  # as in DATE '2024-03-01' or INTERVAL '2' DAY
            position += 2 if _TIME_UNIT.fullmatch(self._key(position + 2)) else 1
        return self._end_of_suffixes(position)

    def _end_of_suffixes(self, end: int) -> int:
        """Return an operand's last token, given the last token of its first name or bracket."""
        while True:
            following = self._key(end + 1)
            if following == "[" or (following == "(" and self._tokens[end].name):
                end = end_of_aggregate(self._tokens, closing(self._tokens, end + 1))
            elif following == "." and self._key(end).isdigit():  # 2.5, or 2. alone
                end += 2 if self._key(end + 2)[:1].isdigit() else 1
            elif following == "." or (following in _SUM and re.fullmatch(r"\d+e", self._key(end))):
                end += 2  # t.a, or 1e-3
            elif (following, self._key(end + 2)) == (":", ":"):
                end += 3
            else:
                return min(end, len(self._tokens) - 1)
