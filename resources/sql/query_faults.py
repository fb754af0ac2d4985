"""What the engine's plans and errors say is wrong with a query."""

import re

from spatial_assets.resources.sql.engine import QueryError
from spatial_assets.resources.sql.query import EngineError
from spatial_assets.resources.sql.statement import Tables
from spatial_assets.resources.sql.tokens import tokens_of
from spatial_assets.wording import listed

RETYPE = "CASE and coalesce turn geometry into bytes, so wrap them in ST_GeomFromWKB(...)"
_AGGREGATE = re.compile(r"(?:aggr=\[|\), |as \w+, )(\w+)\(")
_ORDER_FREE = {"count", "min", "max"}


def reorders(plan: str) -> bool:
    """Whether a plan may give its rows in another order than that of one input."""
    return bool(re.search(r"(?m)^ *\w*(Join|Agg|Union|Sort|Recursive)\w*Exec", plan))


def require_steady_order(plan: str) -> None:
    """Refuse a plan whose result depends on the order in which the rows of a UNION come.

    The branches of a UNION run side by side, and their rows mingle as they happen to come.
    """
    above: list[str] = []
    for line in filter(None, plan.splitlines()):
        step = line.lstrip()
        above[(len(line) - len(step)) // 2 :] = [step]
        if not step.startswith("CoalescePartitionsExec"):
            continue
        is_cut = "fetch=" in step or "Limit" in "".join(above[-2:]).partition(":")[0]
        if is_cut or any(map(_depends_on_order, above)):
            raise QueryError(
                "the rows of a UNION come in no steady order, so a sum, dissolve, window or LIMIT "
                "over them could differ each time. Make a layer of those rows, with `union` or "
                "`sql`, and give that layer as an input"
            )


def require_sound_negation(sql: str, plan: str) -> None:
    """Refuse a NOT IN with a subquery, in the form of plan that overlooks the subquery's nulls."""
    keys = " ".join(token.key for token in tokens_of(sql))
    if re.search(r"join_type=\w*Mark", plan) and re.search(r"\bnot (\( .*)?in \( select", keys):
        raise QueryError(
            "beside an OR, the engine gets NOT IN (SELECT …) wrong if the subquery gives a null. "
            "Write it with NOT EXISTS"
        )


def _depends_on_order(step: str) -> bool:
    if step.startswith("AggregateExec"):
        return not _ORDER_FREE.issuperset(_AGGREGATE.findall(step[step.index("aggr=[") :]))
    return step.startswith(("Window", "BoundedWindow"))


def explained(error: Exception, tables: Tables) -> EngineError | QueryError:
    """Return an error of the engine's in plain words.

    It is an `EngineError` if memory or the system failed, and a `QueryError` if the query is at
    fault.
    """
    text = " ".join(str(error).split("caused by\n")[-1].split())
    if re.search("Resources exhausted|Not enough memory", text):
        return EngineError(
            "The query needs more memory than the engine may take, in a step that cannot "
            "spill to disk. Select fewer rows or columns, or dissolve in smaller groups."
        )
    if isinstance(error, OSError) or "os error" in text:
        return EngineError(f"The engine failed: {text}")

    if missing := re.search(r"No field named (.*?)\.(?: |$)", text):
        have = [f"{name} has: {listed([*each.values()], 40)}" for name, each in tables.items()]
        name = missing[1].replace('"', "")
        if "." not in name:  # it may be text that was put in double quotes
            have.append("Text goes in single quotes")
        return QueryError(f'there is no column "{name}". {". ".join(have)}')
    if twice := re.search("unique expression names.*?position (\\d+).*position (\\d+)", text):
        first, second = (int(position) + 1 for position in twice.groups())
        return QueryError(f"columns {first} and {second} have the same name. Rename one with AS")

    text = re.sub(
        r'^([\w ]+ error: |\w+Error: |Error during planning: )+|ParserError\("|"\)$', "", text
    )
    text = re.sub(r" at Line: (\d+), Column: \d+", r" in line \1", text)
    if wrong := re.search(r"(\w+)\(([^()]*)\): No kernel matching", text):
        hint = f". {RETYPE}" if "binary" in wrong[2] else ""
        text = f"{wrong[1]} cannot take these arguments: {wrong[2]}{hint}"
    return QueryError(text.rstrip("."))
