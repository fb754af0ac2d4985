"""Ask the engine for a query's plan, which shows what the query does however it is written."""

import re
from collections.abc import Collection
from typing import Any

import pyarrow as pa

from spatial_assets.resources.sql.engine import QueryError
from spatial_assets.resources.sql.tokens import closing, tokens_of

# The engine's name for a table that we have given it, and the functions that only count.
_OURS = ("?table?", "generate_series()", "range()")


def logical_plan(engine: Any, sql: str) -> str:
    """Return the plan as the query was written. Optimising may take out a table that it reads."""
    return str(pa.table(engine.sql(f"EXPLAIN VERBOSE {sql}"))["plan"][0].as_py())


def physical_plan(engine: Any, sql: str) -> str:
    """Return the plan as the engine would execute it."""
    return str(pa.table(engine.sql(f"EXPLAIN {sql}"))["plan"][-1].as_py())


def require_own_tables(engine: Any, sql: str, names: Collection[str]) -> None:
    """Raise `QueryError` if the query reads anything but our tables, and those with these names."""
    for table in re.findall(r"(?m)^ *TableScan: (.*)$", logical_plan(engine, sql)):
        if table not in _OURS and table not in names:
            raise QueryError(
                f'"{table}" is not among `inputs`. A query reads no other layer, file or address'
            )


def require_single_values(engine: Any, sql: str) -> None:
    """Raise `QueryError` if a subquery that stands for one value gives several rows.

    The engine would repeat each row of the query for each of those rows.
    """
    tokens = tokens_of(sql)
    words = [f"{token.gap}{token.text}" for token in tokens]
    main = next((n for n, t in enumerate(tokens) if (t.depth, t.key) == (0, "select")), 0)
    for start in (n for n, token in enumerate(tokens[:-1]) if token.key == "("):
        if tokens[start + 1].key != "select":
            continue
        end = closing(tokens, start) + 1
        before, subquery, after = (
            "".join(w) for w in (words[:start], words[start:end], words[end:])
        )
        try:
            # Only where it stands for a value can it be a function's argument.
            engine.sql(f"{before} as_value({subquery}){after}")
            # One that refers to the outer row cannot run alone, and the engine checks that kind.
            rows = pa.table(engine.sql(f"{''.join(words[:main])} SELECT 1 FROM {subquery} LIMIT 2"))
        except Exception:  # the engine has one kind of error for everything
            continue
        if len(rows) > 1:
            raise QueryError(
                f"the subquery {' '.join(subquery.split())[:80]} stands for one value, but gives "
                "several rows. Aggregate them, as with max or ST_Union_Agg"
            )
