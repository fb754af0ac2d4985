"""Make the engine fail where whole numbers overflow. Left alone, it wraps them round silently.

The engine has no setting for that. So `a * b` is given to it as `checked_multiply(a, b) * b`. The
guard returns `a` as it is, and raises if both are integers and their product would not fit. It
also catches hours that are added to a date, which the engine would drop.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from sedonadb.udf import arrow_udf

from spatial_assets.resources.sql.arithmetic import Operation, end_of_aggregate, operations_in
from spatial_assets.resources.sql.extra_functions import first_type
from spatial_assets.resources.sql.plans import logical_plan
from spatial_assets.resources.sql.tokens import Token, calls_in, tokens_of

_VERBS = {"+": "add", "-": "subtract", "*": "multiply"}
# A sum in floating point is far nearer than this to the true sum, and a wrapped sum is further.
_WRAPPED_BY = 2.0**62
# Literals of so few digits cannot overflow together, and a LIMIT takes no guard.
_FEW_DIGITS = 9
_NO_INTEGER = re.compile(r"(?s)[-+]?(\d*\.\d*|[\d.]+e[-+]?\d+|null|(date|timestamp)?'.*)")
_ADVICE = "Cast one operand to a wider type, as in CAST(a AS DOUBLE)"


def register_guards(engine: Any) -> None:
    """Give an engine the functions that `guarded` writes into a query."""
    for symbol, verb in _VERBS.items():
        engine.register(arrow_udf(first_type, name=f"checked_{verb}")(partial(_check, symbol)))
    engine.register(arrow_udf(first_type, name="checked_sum")(_check_sum))
    engine.register(arrow_udf(pa.float64(), name="integer_as_float")(_integer_as_float))


def guarded(engine: Any, sql: str) -> str:
    """Return the query with a guard on each operation and sum that might overflow."""
    tokens = tokens_of(sql)
    operations = [each for each in operations_in(tokens) if _may_overflow(tokens, each)]
    operations = _confirmed(tokens, operations, partial(logical_plan, engine))
    sums = [call for call in calls_in(tokens) if call.name == "sum" and call.arguments[0]]

    words = [f"{token.gap}{token.text}" for token in tokens]
    spans: list[tuple[int, int, int]] = [
        *operations,
        *((call.start, call.end, end_of_aggregate(tokens, call.end)) for call in sums),
    ]
    for start, middle, end in sorted(spans, key=lambda span: span[2] - span[0]):  # inner ones first
        guard = _guard_operation if tokens[middle].key in _VERBS else _guard_sum
        guard(words, tokens, start, middle, end)
    return "".join(words)


def _may_overflow(tokens: Sequence[Token], operation: Operation) -> bool:
    start, operator, end = operation
    sides = [
        "".join(t.key for t in tokens[a:b]) for a, b in ((start, operator), (operator + 1, end + 1))
    ]
    if all(side.isdecimal() and len(side) <= _FEW_DIGITS for side in sides):
        return False
    return not any(map(_NO_INTEGER.fullmatch, sides))


def _confirmed(
    tokens: Sequence[Token], operations: list[Operation], plan_of: Callable[[str], str]
) -> list[Operation]:
    """Return the operations whose operands the engine sees as we do.

    That is so if brackets round the operands leave its plan as it was.
    """

    def plan_with_brackets(some: Sequence[Operation]) -> str | None:
        words = [f"{token.gap}{token.text}" for token in tokens]
        for start, operator, end in some:
            words[start], words[operator] = f" (({words[start]}", f") {words[operator]} ("
            words[end] += "))"
        try:
            return plan_of("".join(words))
        except Exception:  # the engine has one kind of error for everything
            return None

    if not operations:
        return []
    plan = plan_with_brackets([])
    if plan_with_brackets(operations) == plan:
        return operations
    return [each for each in operations if plan_with_brackets([each]) == plan]


def _guard_operation(
    words: list[str], tokens: Sequence[Token], start: int, operator: int, end: int
) -> None:
    right = "".join(words[operator + 1 : end + 1])
    words[start] = f" checked_{_VERBS[tokens[operator].key]}({words[start]}"
    words[operator] = f", {right}) {words[operator]}"


def _guard_sum(
    words: list[str], tokens: Sequence[Token], start: int, bracket: int, end: int
) -> None:
    """Add the same sum in floating point, to compare with. `bracket` closes the sum's argument."""
    first = start + (3 if tokens[start + 2].key in ("distinct", "all") else 2)
    head, argument, tail = words[start:first], words[first:bracket], words[bracket : end + 1]
    twin = "".join([*head, " integer_as_float(", *argument, ")", *tail])
    words[start] = f" checked_sum({words[start]}"
    words[end] += f", {twin})"


def _check(symbol: str, left: Any, right: Any) -> pa.Array:
    a, b = pa.array(left.to_array()), pa.array(right.to_array())
    is_date_moved = pa.types.is_date(a.type) and pa.types.is_interval(b.type)
    if is_date_moved and any(each.nanoseconds for each in b.to_pylist() if each):
        raise ValueError("a date would lose the hours of an interval. Cast the date to TIMESTAMP")
    if pa.types.is_integer(a.type) and pa.types.is_integer(b.type):
        # The engine works in decimals where one side is unsigned in 64 bits and the other signed.
        is_widened = pa.uint64() in (a.type, b.type) and any(
            pa.types.is_signed_integer(each.type) for each in (a, b)
        )
        try:
            if not is_widened:
                pc.call_function(f"{_VERBS[symbol]}_checked", [a, b])
        except pa.ArrowInvalid:
            raise OverflowError(f"whole numbers overflow in a {symbol} b. {_ADVICE}") from None
    return a


def _integer_as_float(values: Any) -> pa.Array:
    array = pa.array(values.to_array())
    is_integer = pa.types.is_integer(array.type)
    return (
        array.cast(pa.float64(), safe=False) if is_integer else pa.nulls(len(array), pa.float64())
    )


def _check_sum(total: Any, in_floats: Any) -> pa.Array:
    exact = pa.array(total.to_array())
    gaps = pc.abs(pc.subtract(_integer_as_float(total), pa.array(in_floats.to_array())))
    if pc.any(pc.greater(gaps, _WRAPPED_BY)).as_py():
        raise OverflowError("whole numbers overflow in a sum. Write sum(CAST(a AS DOUBLE))")
    return exact
