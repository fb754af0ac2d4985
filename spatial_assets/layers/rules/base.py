"""The interface of a kind of rule. `registry.py` lists the kinds."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import ClassVar, Generic, Literal, TypeVar

import pyarrow as pa

from spatial_assets.checks.core.caution import Caution
from spatial_assets.checks.core.check import BROKEN, Assessment, Check, Faults, Finding
from spatial_assets.checks.core.criteria import Criteria
from spatial_assets.checks.core.explanation import Explanation, some_records
from spatial_assets.checks.core.scan import Batch, Scan
from spatial_assets.geo.geometry.arrays import Mask
from spatial_assets.layers.rules.context import RuleContext
from spatial_assets.layers.settings.fields import Model, Timeout
from spatial_assets.resources.errors import ConfigError, FrozenLayerError, SpatialAssetsError
from spatial_assets.resources.formats.core.features import folded
from spatial_assets.resources.sql.conditions import MissingColumnError
from spatial_assets.resources.storage.digests import digest
from spatial_assets.wording import counted, listed

KEY = "key"
"""The name of the rule that a layer's `key` amounts to."""
MOST_QUOTED, MOST_QUOTED_CHARACTERS = 3, 40
# Drawing a fault takes far longer than finding it.
MOST_DRAWN = 2000


class Rule(Model):
    severity: Literal["block", "warn"] = "block"
    description: str | None = None

    kind: ClassVar[str]
    """The key that marks it in layers.yaml."""

    @property
    @abstractmethod
    def demand(self) -> str:
        """What it asks, as a clause. An accept holds only under the same wording."""

    @property
    def summary(self) -> str:
        return (self.description or self.demand).strip().removesuffix(".")

    @property
    def reference_layers(self) -> tuple[str, ...]:
        """The layers that it compares with."""
        return ()

    def code(self, root: Path) -> list[bytes]:
        """The user's files that define it."""
        return []

    @abstractmethod
    def check(self, name: str, context: RuleContext) -> Check: ...


class TimedRule(Rule):
    """A rule that runs the user's own condition or function, which may never end."""

    timeout: Timeout | None = None
    """By default the layer's."""


@dataclass(frozen=True)
class Breach:
    rows: Mask
    reasons: Mapping[int, str]
    """Of the first rows, by position."""
    title: str = "Some records are not as we need them"
    request: str = (
        "Please correct those records and send the file again, or tell us that they are right."
    )
    """These two are for the publisher."""
    remark: str = ""
    """A sentence for the layer's owner."""
    separable: bool = True
    """Whether the other rows are sound without these."""
    faults: Faults | None = None


OwnRule = TypeVar("OwnRule", bound=Rule)


@dataclass
class RuleCheck(Check, Generic[OwnRule]):
    """A kind gives `inspect` and `breach`. This words the verdict, and applies the severity."""

    name: str
    rule: OwnRule
    context: RuleContext
    warnings: list[Caution] = field(default_factory=list, init=False)
    _error: SpatialAssetsError | None = field(default=None, init=False)

    by_row = True

    @abstractmethod
    def inspect(self, batch: Batch) -> None: ...

    @abstractmethod
    def breach(self, count: int) -> Breach:
        """Once all of the `count` rows have been inspected. It may have no rows."""

    def see(self, batch: Batch) -> None:
        try:
            if self._error is None:
                self.inspect(batch)
        except SpatialAssetsError as error:
            self._error = error

    def assess(self, scan: Scan, criteria: Criteria) -> Assessment:
        count = scan.tally.read
        try:
            if self._error:
                raise self._error
            breach = self.breach(count) if count else None
        except SpatialAssetsError as error:
            told = f"Rule {self.name} could not be applied. {error}"
            if self.rule.severity == "warn" and _is_expected(error, criteria):
                return Assessment(told, is_warning=True)
            lacks_column = isinstance(error, MissingColumnError)
            if lacks_column:
                setting = "`key`" if self.name == KEY else f"`rules.{self.name}`"
                told += f" If the column has gone for good, edit {setting} in layers.yaml."
            return Assessment(
                told, is_warning=True, error=ConfigError(told), lacks_column=lacks_column
            )
        if breach is None or not breach.rows.any():
            return Assessment(
                f"Every row meets it: {self.rule.summary}.",
                figures={"offending": 0},
                warnings=self.warnings,
            )
        finding, figures = self._finding(breach, scan), {"offending": int(breach.rows.sum())}
        if self.rule.severity == "warn":
            message, explanation = finding.message, finding.explanation
            caution = Caution(message, explanation.seen if explanation else None)
            return Assessment(
                message, figures=figures, warnings=[caution, *self.warnings], is_warning=True
            )
        return Assessment("", [finding], figures, warnings=self.warnings)

    def _finding(self, breach: Breach, scan: Scan) -> Finding:
        count, total, summary = int(breach.rows.sum()), scan.tally.read, self.rule.summary
        first = sorted(breach.reasons)[:MOST_QUOTED]
        numbered = zip(scan.survey.numbering.of(first), first, strict=True)
        examples = "; ".join(f"row {number:,}: {breach.reasons[row]}" for number, row in numbered)
        if count > len(first):
            examples += f"; and {count - len(first):,} more"
        verb = "breaks" if count == 1 else "break"
        message = f"{count:,} of {counted(total)} {verb} the rule {self.name} ({summary}). "
        seen = f"{some_records(count, total)} {verb} this rule of ours: {summary}."
        return Finding(
            # What was accepted under another wording of the rule does not hold for this one.
            f"{BROKEN}/{digest(self.rule.demand)[:8]}",
            f"{message}{examples[0].upper()}{examples[1:]}. {breach.remark}".strip(),
            breach.rows,
            reason=f"{self.name}: {summary}",
            reasons={row: f"{self.name}: {reason}" for row, reason in breach.reasons.items()},
            separable=breach.separable,
            setting=None if self.name == KEY else "`severity: warn` for that rule",
            explanation=Explanation(breach.title, seen, breach.request),
            faults=breach.faults,
        )


def _is_expected(error: SpatialAssetsError, criteria: Criteria) -> bool:
    """A volatile column that has gone, or a frozen layer, is no mistake in the rule."""
    if isinstance(error, MissingColumnError):
        return any(fnmatchcase(folded(error.column), folded(p)) for p in criteria.volatile_columns)
    return isinstance(error, FrozenLayerError)


def column_named(name: str, batch: Batch) -> pa.Array:
    alike = [each for each in batch.attributes if folded(each) == folded(name)]
    if name not in batch.attributes and len(alike) != 1:
        present = listed([*batch.attributes], 40) or "none"
        raise MissingColumnError(name, f'The layer has no column "{name}". It has: {present}.')
    return batch.attributes[name if name in batch.attributes else alike[0]]


def in_prose(items: Sequence[str], conjunction: str = "and") -> str:
    """
    >>> in_prose(["a"]), in_prose(["a", "b", "c"], "or")
    ('a', 'a, b or c')
    """
    *others, last = items
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def quoted_values(
    names: Sequence[str], columns: Iterable[pa.Array], most: int, *, for_bytes: str = "binary data"
) -> Iterator[str]:
    """For each of the first rows.

    >>> [*quoted_values(["use", "floors"], [pa.array(["shop", None]), pa.array([2, 3])], 5)]
    ['use is "shop", floors is 2', 'use is null, floors is 3']
    """

    def quoted(value: object) -> str:
        if isinstance(value, bytes):
            return for_bytes
        text = "null" if value is None else " ".join(str(value).splitlines())
        if len(text) > MOST_QUOTED_CHARACTERS:
            text = f"{text[:MOST_QUOTED_CHARACTERS]}…"
        return f'"{text}"' if isinstance(value, str) else text

    for row in islice(zip(*(column[:most].to_pylist() for column in columns), strict=True), most):
        yield ", ".join(
            f"{name} is {quoted(value)}" for name, value in zip(names, row, strict=True)
        )
