"""The kinds of rule, by the key that marks each in `layers.yaml`."""

from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from spatial_assets.checks.core.verdicts import Verdict
from spatial_assets.checks.match_rate import MatchRate
from spatial_assets.checks.registry import delivery_checks
from spatial_assets.layers.rules.base import KEY, Rule
from spatial_assets.layers.rules.condition import SqlRule
from spatial_assets.layers.rules.coverage import CoverageRule
from spatial_assets.layers.rules.python import PythonRule
from spatial_assets.layers.rules.unique import UniqueRule
from spatial_assets.layers.rules.within import WithinRule
from spatial_assets.layers.settings.fields import Word
from spatial_assets.layers.settings.marked_union import marked_union

_MODELS = (SqlRule, UniqueRule, CoverageRule, WithinRule, PythonRule)
RULE_KINDS: dict[str, type[Rule]] = {model.kind: model for model in _MODELS}


# A rule's name is also that of a Dagster check and of an incident's cause, so these are taken.
_TAKEN = {
    *(check.name for check in delivery_checks()), MatchRate.name, KEY, *Verdict,
    "unreadable", "recalled", "status", "parts_current", "error", "crashed", "own_check",
}  # fmt: skip


def _free(name: str) -> str:
    if name in _TAKEN:
        raise ValueError(f'"{name}" is a reserved word, so give the rule another name')
    return name


RuleName = Annotated[Word, Field(max_length=63), AfterValidator(_free)]


def _spelt_out(rule: object) -> object:
    """Turn a rule that is only text into `{sql: text}`."""
    return {"sql": rule} if isinstance(rule, str) else rule


if TYPE_CHECKING:
    AnyRule = Rule
else:
    AnyRule = Annotated[
        marked_union(
            RULE_KINDS,
            Rule,
            "no_rule",
            f"a rule is SQL, or has one of the keys {', '.join(RULE_KINDS)}",
        ),
        BeforeValidator(_spelt_out),
    ]
