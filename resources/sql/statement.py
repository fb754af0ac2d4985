"""The text of a layer's query: what it may say, and what the engine is given in its place."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise

from spatial_assets.checks.core.declaration import same_crs
from spatial_assets.resources.formats.core.features import folded
from spatial_assets.resources.sql.arithmetic import end_of_aggregate
from spatial_assets.resources.sql.dialect import in_dialect, unsupported
from spatial_assets.resources.sql.engine import QueryError
from spatial_assets.resources.sql.tokens import (
    Call,
    Token,
    calls_in,
    closing,
    literal,
    quoted,
    tokens_of,
    volatile,
)
from spatial_assets.resources.sql.units import named_crs
from spatial_assets.wording import listed

Tables = Mapping[str, Mapping[str, str]]
"""For each input, the published name of each column, by the engine's name for that column."""

_AFTER_FROM = {
    "where", "group", "having", "window", "qualify", "order", "limit", "offset", "fetch",
    "union", "intersect", "except", "select", "values", "with",
}  # fmt: skip
_MADE_TABLES = {"select", "values", "with", "unnest", "generate_series", "range"}
# With more arguments than these, a constructor has been given a CRS.
_CONSTRUCTORS = {
    r"st_(?!geog)\w+from(text|wkt|wkb|wkbunchecked)": 1,
    r"st_point": 2,
    r"st_point[zm]": 3,
    r"st_pointzm|st_makeenvelope": 4,
}


class Statement:
    """A layer's query as tokens, which can be checked, and rewritten for the engine."""

    def __init__(self, sql: str) -> None:
        self._tokens = tokens_of(unicodedata.normalize("NFC", sql))
        while self._tokens and self._tokens[-1].key == ";":
            self._tokens.pop()

    @property
    def canonical(self) -> str:
        """The query on one line, without its comments, extra spaces or final semicolon.

        >>> Statement("SELECT *  -- all\\nFROM a;").canonical
        'SELECT * FROM a'
        """
        words = (f" {token.text}" if token.gap else token.text for token in self._tokens)
        return "".join(words).strip()

    def require_sound(self, inputs: Collection[str], crs: str) -> None:
        """Raise `QueryError` unless this is one repeatable SELECT that reads only these inputs.

        Call it before the engine sees the query, since the engine opens any file or URL that a
        query names, even to plan it. `plans.py` has the last word on what is read. Syntax that the
        engine mishandles is refused too, and so is a UNION in a query that transforms to
        another CRS than `crs`.
        """
        keys = [token.key for token in self._tokens]
        first = next((key for key in keys if key != "("), None)
        if first not in ("select", "with") or {";", "into"} & {*keys}:
            raise QueryError("give one SELECT statement, which may begin with WITH")

        calls = list(calls_in(self._tokens))
        if fault := unsupported(self._tokens):
            raise QueryError(fault)
        if function := volatile(self._tokens):
            raise QueryError(f"{function} would give another result each time the layer is built")
        for name in (call.name for call in calls):
            if name.startswith("rs_"):
                raise QueryError(f"{name} works on rasters, which are not among `inputs`")

        known = {*map(folded, inputs), *self.subquery_names()}
        for table in self._tables():
            if table.name not in known and table.key not in _MADE_TABLES:
                raise QueryError(
                    f'"{table.spelling}" is not among `inputs`, which are: {listed([*inputs])}. '
                    "A query reads no other layer, file or address"
                )

        targets = [named_crs(call) for call in calls if call.name == "st_transform"]
        if "union" in keys and not all(each and same_crs(each, crs) for each in targets):
            raise QueryError(
                "UNION does not notice rows in different CRSs. Leave ST_Transform out, and set "
                "`crs` or `export_crs`"
            )

    def subquery_names(self) -> Iterator[str]:
        """Yield the names that WITH gives to subqueries.

        A name with a dot or a slash is left out, since it could be taken for a file.
        """
        keys = [token.key for token in self._tokens]
        for n, (before, token) in enumerate(pairwise(self._tokens), 1):
            if before.key in ("with", "recursive", ",") and re.fullmatch(r"[\w -]+", token.name):
                end = closing(self._tokens, n + 1) if keys[n + 1 : n + 2] == ["("] else n
                if keys[end + 1 : end + 3] == ["as", "("]:
                    yield token.name

    def _tables(self) -> Iterator[Token]:
        """Yield each token that stands in the place of a table, as after FROM or JOIN."""
        clauses, is_next = {0: ""}, False
        for before, token in pairwise([self._tokens[0], *self._tokens]):
            if token.key == "(":
                clauses[token.depth + 1] = "from" if is_next else ""
                continue
            if is_next and token.key in ("lateral", "from"):
                continue
            if is_next:
                yield token
            clause, is_next = clauses.get(token.depth), False
            if before.key in (".", "as"):  # then even a keyword is a name
                continue
            if token.key == "from":  # but not as in extract(year FROM day), or IS DISTINCT FROM
                is_next = (clause == "select" or before.key == "(") and before.key != "distinct"
            elif clause == "from":
                is_next = token.key in (",", "join", "apply")
            if is_next or token.key in _AFTER_FROM:
                clauses[token.depth] = "from" if is_next else token.key
            if token.key == "except" and before.key == "*":
                clauses[token.depth] = "select"

    def spelling(self, column: str, tables: Tables) -> str | None:
        """Return the name to publish for a column of the result, or None if it has no name.

        The name is spelt as AS gave it, or else as its input publishes it.
        """
        if column in case_sensitive_names(tables):
            return column
        aliases = [token.spelling for word, token in pairwise(self._tokens) if word.key == "as"]
        typed = [token.spelling for token in self._tokens if token.name]
        alike = [table[column] for table in tables.values() if column in table]
        options = [*aliases, *(name for name in typed if name in alike), *alike, *typed]
        return next((name for name in options if folded(name) == column), None)

    def for_engine(self, crs: str, tables: Tables, sorted_by: Sequence[int] = ()) -> str:
        """Return the query as the engine is given it, with names folded and some calls rewritten.

        Its lines keep their numbers, for the sake of error messages.

        Args:
            crs: The CRS for any geometry that the query constructs without one.
            sorted_by: The positions of columns to sort by, after any of its own ORDER BY.
        """
        tokens, exact = self._tokens, case_sensitive_names(tables)
        words = [_folded(token, exact) for token in tokens]
        for call in reversed([*calls_in(tokens)]):
            if _constructs_without_crs(call):
                words[call.start] = f"st_setcrs({call.name}"
                words[call.end] += f", {literal(crs)})"
            elif call.name == "st_buffer" and len(call.arguments) == 2:
                words[call.end] = f", 'quad_segs=8'{words[call.end]}"  # with a style, GEOS does it
            elif call.name == "st_union_agg":
                # The engine's own ST_Union_Agg gives null for points and lines, so GEOS does it.
                words[call.start] = "st_unaryunion(st_collect_agg"
                words[end_of_aggregate(tokens, call.end)] += ")"

        outer = [token.key if token.depth == 0 else "" for token in tokens]
        if sorted_by and "order by all " not in " ".join([*outer, ""]):
            cuts = [n for n, key in enumerate(outer) if key in ("limit", "offset")]
            end = next((n for n in cuts if self._begins_a_count(n)), len(tokens))
            start = "," if ("order", "by") in pairwise(outer) else " order by"
            words[end - 1] += f"{start} {', '.join(str(n + 1) for n in sorted_by)} "

        gaps = [_white_space(token.gap) for token in tokens]
        return in_dialect("".join(gap + word for gap, word in zip(gaps, words, strict=True)))

    def _begins_a_count(self, position: int) -> bool:
        """Whether a count follows this LIMIT or OFFSET. A column may be called `offset` too."""
        later = self._tokens[position + 1 :]
        return bool(later) and (later[0].key.isdecimal() or later[0].key in ("(", "all"))


def case_sensitive_names(tables: Tables) -> set[str]:
    """Return the column names that must keep their case, to tell two columns of one input apart."""
    return {
        name
        for table in tables.values()
        for name in table
        if sum(folded(other) == folded(name) for other in table) > 1
    }


def _white_space(gap: str) -> str:
    """Return the gap before a token without its comments, but with as many lines."""
    if "\n" in gap:
        return "\n" * gap.count("\n")
    return " " if gap else ""


def _folded(token: Token, exact: Collection[str]) -> str:
    if token.kind == "quoted":
        return quoted(token.spelling if token.spelling in exact else token.name)
    return token.name or token.text


def _constructs_without_crs(call: Call) -> bool:
    counts = (count for name, count in _CONSTRUCTORS.items() if re.fullmatch(name, call.name))
    return len(call.arguments) in counts
