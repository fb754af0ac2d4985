"""Standard SQL that SedonaDB 0.5 cannot plan, or gets wrong."""

import re
from collections.abc import Iterator, Sequence

from spatial_assets.resources.sql.tokens import (
    KEYWORDS,
    Token,
    calls_in,
    closing,
    literal,
    tokens_of,
)

# Each pattern is sought in the SQL's keywords and marks, with a space on either side of each.
_WRONG = {
    r" similar to ": "the engine gets SIMILAR TO wrong. Use LIKE, or ~ with a regular expression",
    r" (except|intersect) all ": (
        "the engine gets EXCEPT ALL and INTERSECT ALL wrong, since it ignores how often a row "
        "occurs. Leave ALL out, or number the repeats with row_number()"
    ),
    r" tablesample ": "the engine ignores TABLESAMPLE. Choose rows by a test such as id % 10 = 0",
    r" \^ ": "the engine takes ^ for a bitwise exclusive or. Write power(a, b)",
    r" (as|: :) (varchar|char|character|character varying) \( ": (
        "the engine ignores the length in VARCHAR(n). Cast to TEXT, and cut it with left(a, n)"
    ),
    r" natural (right|full) ": (
        "the engine blanks the shared columns of a NATURAL RIGHT or FULL JOIN. Join with ON, and "
        "select coalesce(a.key, b.key)"
    ),
}


def unsupported(tokens: Sequence[Token]) -> str | None:
    """Return what to write in place of syntax that the engine mishandles, if the SQL has any."""
    return next(_faults(tokens), None)


def _faults(tokens: Sequence[Token]) -> Iterator[str]:
    keys = [token.key if token.kind in ("word", "mark") else "?" for token in tokens]
    spaced = f" {' '.join(keys)} "
    yield from (fault for pattern, fault in _WRONG.items() if re.search(pattern, spaced))

    for position, key in enumerate(keys):
        if key == "using" and _follows_right_or_full_join(tokens, position):
            yield (
                "the engine blanks the columns in USING after a RIGHT or FULL JOIN. Join with ON, "
                "and select coalesce(a.key, b.key)"
            )
        if key == "(" and _is_row_compared(tokens, position):
            yield (
                "the engine compares rows such as (a, b) wrongly if a value is null. Compare each "
                "column separately"
            )

    for call in calls_in(tokens):
        own = [t.key for t in call.arguments[0] if t.depth == tokens[call.start].depth + 1]
        pattern = call.arguments[-1][0] if len(call.arguments[-1]) == 1 else None
        if call.name == "position" and "in" in own:
            yield "write position(a IN b) as strpos(b, a)"
        if call.name == "substring" and not {"from", "for"}.isdisjoint(own):
            yield "write substring(a FROM b FOR c) as substr(a, b, c)"
        if (
            call.name == "to_char"
            and pattern
            and pattern.kind == "text"
            and "%" not in pattern.text
        ):
            yield f"to_char would return {pattern.text} unchanged. Write a pattern like '%Y-%m-%d'"


def _follows_right_or_full_join(tokens: Sequence[Token], position: int) -> bool:
    """Whether the last JOIN before this token, within the same brackets, is a RIGHT or FULL one."""
    before = [token.key for token in tokens[:position] if token.depth == tokens[position].depth]
    kinds = re.findall(r"(\w+) (?:outer )?join\b", " ".join(before))
    return kinds[-1:] in (["right"], ["full"])


def _is_row_compared(tokens: Sequence[Token], opening: int) -> bool:
    """Whether this bracket opens a list that `<`, `>`, `<>` or NOT IN compares as one value."""
    end, depth = closing(tokens, opening), tokens[opening].depth + 1
    is_list = any(t.key == "," and t.depth == depth for t in tokens[opening:end])
    is_call = opening and tokens[opening - 1].name and tokens[opening - 1].key not in KEYWORDS
    after = [token.key for token in tokens[end + 1 : end + 3]]
    is_compared = after[:1] in (["<"], [">"]) or after in (["!", "="], ["not", "in"])
    return is_list and is_compared and not is_call and tokens[opening + 1].key != "select"


def in_dialect(sql: str) -> str:
    """Rewrite `substring` and `extract`, which have a syntax of their own, as plain calls.

    >>> in_dialect("substring(a, 1, 2) = '1' and extract(year FROM b) > 3")
    '"substr"(a, 1, 2) = \\'1\\' and date_part(\\'year\\' , b) > 3'
    """
    tokens = tokens_of(sql)
    words = [token.text for token in tokens]
    for call in calls_in(tokens):
        if call.name in ("substr", "substring"):
            words[call.start] = '"substr"'
        elif call.name == "extract" and [t.key for t in call.arguments[0][1:2]] == ["from"]:
            words[call.start] = "date_part"
            words[call.start + 2 : call.start + 4] = literal(call.arguments[0][0].spelling), ","
    return "".join(token.gap + word for token, word in zip(tokens, words, strict=True))
