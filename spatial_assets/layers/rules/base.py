"""The interface of a kind of rule. `registry.py` lists the kinds."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import ClassVar, Generic, Literal, TypeVar

import numpy as np
import pyarrow as pa

from spatial_assets.checks.core.caution import Caution
from spatial_assets.checks.core.check import BROKEN, Assessment, Check, Faults, Finding
from spatial_assets.checks.core.criteria import Criteria
from spatial_assets.checks.core.explanation import Explanation, some_records
from spatial_assets.checks.core.scan import Batch, Scan
from spatial_assets.geo.geometry.arrays import Mask
from spatial_assets.layers.functions.user_code import Code
from spatial_assets.layers.rules.context import RuleContext
from spatial_assets.layers.settings.fields import Model, Timeout
from spatial_assets.resources.errors import ConfigError, FrozenLayerError, SpatialAssetsError
from spatial_assets.resources.formats.core.features import folded
from spatial_assets.resources.sql.conditions import MissingColumnError
from spatial_assets.resources.storage.digests import digest
from spatial_assets.wording import counted, listed, quoted

KEY = "key"
"""The name of the rule that a layer's `key` amounts to."""
# A message quotes this many offending rows.
MOST_QUOTED = 3
# About this many faults are drawn as shapes, since drawing one takes far longer than finding it.
MOST_DRAWN = 2000


class Rule(Model):
    """One entry under a layer's `rules`: a demand that the user makes of its rows."""

    severity: Literal["block", "warn"] = "block"
    description: str | None = None

    kind: ClassVar[str]
    """The key that marks this kind of rule in `layers.yaml`."""

    @property
    @abstractmethod
    def demand(self) -> str:
        """What the rule asks, as a clause. An accept holds only while this wording is the same."""

    @property
    def summary(self) -> str:
        """The rule's `description`, or else its `demand`, with no full stop at the end."""
        return (self.description or self.demand).strip().removesuffix(".")

    @property
    def reference_layers(self) -> tuple[str, ...]:
        """The names of the other layers that the rule compares with."""
        return ()

    @property
    def needs_geometry(self) -> bool:
        """Whether the rule's settings alone show that it cannot apply to a table."""
        return getattr(self, "crs", None) is not None

    def code(self, root: Path) -> Code:
        """Return the contents of the user's files that define the rule, if there are any."""
        return {}

    @abstractmethod
    def check(self, name: str, context: RuleContext) -> Check:
        """Return a new check that applies the rule in one validation, under this name."""


class TimedRule(Rule):
    """A rule that runs the user's own condition or function, which may never end."""

    timeout: Timeout | None = None
    """How long the condition or function may run. By default it is the layer's `timeout`."""


@dataclass(frozen=True)
class Breach:
    """The rows that break a rule, with what to tell the layer's owner and its publisher."""

    rows: Mask
    reasons: Mapping[int, str]
    """What is wrong with each of the first offending rows, by the row's position."""
    title: str = "Some records are not as we need them"
    """The heading of the explanation for the publisher."""
    request: str = (
        "Please correct those records and send the file again, or tell us that they are right."
    )
    """What the explanation asks the publisher to do."""
    remark: str = ""
    """A further sentence for the layer's owner, which ends the finding's message."""
    separable: bool = True
    """Whether setting these rows aside would leave the other rows sound."""
    faults: Faults | None = None
    """The faults as shapes, if the rule draws them."""


OwnRule = TypeVar("OwnRule", bound=Rule)


@dataclass
class RuleCheck(Check, Generic[OwnRule]):
    """The check that applies one rule. A subclass gives `inspect` and `breach`.

    This class words the finding, and applies the rule's severity.
    """

    name: str
    rule: OwnRule
    context: RuleContext
    warnings: list[Caution] = field(default_factory=list, init=False)
    _error: SpatialAssetsError | None = field(default=None, init=False)

    by_row = True

    @abstractmethod
    def inspect(self, batch: Batch) -> None:
        """Take note of one batch. Raise a `SpatialAssetsError` if the rule cannot be applied."""

    @abstractmethod
    def breach(self, count: int) -> Breach:
        """Return the rows that break the rule, which may be none.

        It is called once all `count` rows have been inspected, and not at all for a layer of no
        rows.
        """

    def see(self, batch: Batch) -> None:
        """Inspect a batch. The first error is kept for `assess`, and ends the inspecting."""
        try:
            if self._error is None:
                self.inspect(batch)
        except SpatialAssetsError as error:
            self._error = error

    def assess(self, scan: Scan, criteria: Criteria) -> Assessment:
        """Return a breach as a finding, or as a caution if the rule's severity is `warn`.

        A rule that could not be applied gives an assessment with an `error`. A rule that only warns
        is excused if the cause is a volatile column that has gone, or a frozen reference layer.
        """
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

        if breach:
            breach = self._without_excused(breach, scan)
        if breach is None or not breach.rows.any():
            unless = ", or is excused" if scan.corrections.excused.get(self.name) else ""
            return Assessment(
                f"Every row meets it{unless}: {self.rule.summary}.",
                figures={"offending": 0},
                warnings=self.warnings,
            )

        finding, figures = self._finding(breach, scan), {"offending": int(breach.rows.sum())}
        if self.rule.severity == "warn":
            message, explanation = finding.message, finding.explanation
            caution = Caution(message, explanation.seen if explanation else None)
            warnings = [caution, *self.warnings]
            return Assessment(
                message, figures=figures, warnings=warnings, is_warning=True, warned_of=finding
            )
        return Assessment("", [finding], figures, warnings=self.warnings)

    def _without_excused(self, breach: Breach, scan: Scan) -> Breach:
        """Return the breach without the rows that `corrections` excuses from this rule."""
        if not (excused := scan.corrections.excused.get(self.name)):
            return breach
        for key in (key for row, key in excused.items() if not breach.rows[row]):
            message = f"The excuse of {key} from {self.name} is no longer needed."
            self.warnings.append(Caution(message))

        rows = breach.rows.copy()
        rows[[*excused]] = False
        reasons = {row: reason for row, reason in breach.reasons.items() if row not in excused}
        first = dict.fromkeys(np.flatnonzero(rows)[:1].tolist(), "it breaks the rule")
        return replace(breach, rows=rows, reasons=reasons or first)

    def _finding(self, breach: Breach, scan: Scan) -> Finding:
        count, total, summary = int(breach.rows.sum()), scan.tally.read, self.rule.summary
        first = sorted(breach.reasons)[:MOST_QUOTED]
        numbered = zip(scan.survey.numbering.of(first), first, strict=True)
        examples = "; ".join(f"row {number:,}: {breach.reasons[row]}" for number, row in numbered)
        if count > len(first):
            examples += f"; and {count - len(first):,} more"

        verb = "breaks" if count == 1 else "break"
        rows = counted(total, scan.tally.noun)
        message = f"{count:,} of {rows} {verb} the rule {self.name} ({summary}). "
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
    """Whether the error is no mistake in the rule: a volatile column went, or a layer is frozen."""
    if isinstance(error, MissingColumnError):
        return any(fnmatchcase(folded(error.column), folded(p)) for p in criteria.volatile_columns)
    return isinstance(error, FrozenLayerError)


def column_named(name: str, batch: Batch) -> pa.Array:
    """Return a batch's published column by its name, in any letter case.

    Raises:
        MissingColumnError: No column has exactly this name, and no single one has it in another
            case.
    """
    alike = [each for each in batch.attributes if folded(each) == folded(name)]
    if name not in batch.attributes and len(alike) != 1:
        present = listed([*batch.attributes], 40) or "none"
        raise MissingColumnError(name, f'The layer has no column "{name}". It has: {present}.')
    return batch.attributes[name if name in batch.attributes else alike[0]]


def in_prose(items: Sequence[str], conjunction: str = "and") -> str:
    """Join one or more items as a sentence would list them.

    >>> in_prose(["a"]), in_prose(["a", "b", "c"], "or")
    ('a', 'a, b or c')
    """
    *others, last = items
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def quoted_values(
    names: Sequence[str], columns: Iterable[pa.Array], most: int, *, for_bytes: str = "binary data"
) -> Iterator[str]:
    """Yield words that quote the columns' values, for each of the first `most` rows.

    Long values are cut short, and `for_bytes` stands in for a binary value.

    >>> [*quoted_values(["use", "floors"], [pa.array(["shop", None]), pa.array([2, 3])], 5)]
    ['use is "shop", floors is 2', 'use is null, floors is 3']
    """
    for row in islice(zip(*(column[:most].to_pylist() for column in columns), strict=True), most):
        yield ", ".join(
            f"{name} is {quoted(value, for_bytes)}" for name, value in zip(names, row, strict=True)
        )
