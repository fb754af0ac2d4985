"""Standard SQL that SedonaDB 0.5 cannot plan, or gets wrong."""

from collections.abc import Sequence
from itertools import pairwise

from spatial_assets.resources.sql.tokens import Token, calls_in, literal, tokens_of


def unsupported(tokens: Sequence[Token]) -> str | None:
    """Return what to write in place of syntax that the engine mishandles, if the SQL has any."""
    if ("similar", "to") in pairwise(token.key for token in tokens):
        return "the engine gets SIMILAR TO wrong. Use LIKE, or ~ with a regular expression"
    for call in calls_in(tokens):
        own = [t.key for t in call.arguments[0] if t.depth == tokens[call.start].depth + 1]
        if call.name == "position" and "in" in own:
            return "write position(a IN b) as strpos(b, a)"
        if call.name == "substring" and not {"from", "for"}.isdisjoint(own):
            return "write substring(a FROM b FOR c) as substr(a, b, c)"
    return None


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
