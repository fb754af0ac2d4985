"""What a layer's earlier versions excuse: its own habits, and a return to how it was."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import islice, pairwise

import numpy as np

from spatial_assets.checks.content.mistakes import Kind, Mistake
from spatial_assets.checks.core.comparison import LEAST_ROWS, Comparison
from spatial_assets.checks.core.criteria import Baseline
from spatial_assets.checks.core.report import CONTENT, Report
from spatial_assets.geo.geometry.arrays import MAJORITY

# Something is a habit once the layer has done it this often, or in half of its deliveries.
HABIT = 2
# An earlier delivery lost rows, or a column's values, if this share of them went.
LOST_ROWS_SHARE, LOST_VALUES_SHARE = 0.05, 0.2
# A mend is recognised by one of this many versions before the last.
MOST_COMPARED = 3


class History:
    """The good versions of a layer, which are loaded only once there is something to excuse."""

    def __init__(
        self, baseline: Baseline, compare: Callable[[Baseline], Comparison | None]
    ) -> None:
        self._baseline, self._compare = baseline, compare

    def excuse(self, mistake: Mistake) -> str | None:
        """Return a sentence on why the history excuses a mistake, or None if it does not."""
        if self._is_usual(mistake):
            return "Earlier deliveries of this layer changed in the same way."
        if self._is_mend(mistake):
            return "The change restores the values of an earlier version."
        return None

    def often_changes(self, column: str) -> bool:
        """Whether a column is one whose values change in many rows from delivery to delivery."""
        return self._is_habit(lambda _, now: column in now.changed_columns)

    def often_loses_rows(self) -> bool:
        """Whether many rows go from delivery to delivery."""

        def has_lost(before: Report, now: Report) -> bool:
            fall = 1 - now.tally.located / max(before.tally.located, 1)
            return max(fall, now.gone_share or 0) >= LOST_ROWS_SHARE

        # A feed whose losses are always in one place, as fires are, could never gain the habit
        # if only the deliveries that nobody had to accept counted.
        losses = [has_lost(before, now) for before, now in self._steps]
        is_always_so = sum(losses) >= HABIT and sum(losses) > MAJORITY * len(losses)
        return is_always_so or self._is_habit(has_lost)

    def _is_usual(self, mistake: Mistake) -> bool:
        if mistake.kind is Kind.GROUND:
            return self.often_loses_rows()
        if mistake.kind is Kind.SLID:
            return all(map(self.often_changes, mistake.columns))
        if mistake.kind is Kind.BLANK:
            (name,), kept = mistake.columns, 1 - LOST_VALUES_SHARE
            return self._is_habit(lambda a, b: _filled(b, name) < kept * _filled(a, name))
        return False

    def _is_mend(self, mistake: Mistake) -> bool:
        """Whether the values that changed are those of an earlier version.

        This excuses no loss: a column that was filled in last week must not go blank again.
        """
        if mistake.kind not in (Kind.EXCHANGED, Kind.UNIT, Kind.SLID, Kind.HEIGHTS):
            return False
        sound = (each for each in self._earlier if not _was_accepted(each.report))
        for comparison in filter(None, map(self._compare, islice(sound, MOST_COMPARED))):
            pairs = comparison.in_place
            changed = [pairs.changed.get(name, True) for name in mistake.columns]
            if mistake.kind is Kind.HEIGHTS:
                is_same = np.isclose(pairs.old.heights, pairs.new.heights, rtol=0.01)
                changed = [~is_same | (pairs.new.heights == 0)]
            at_fault = np.isin(pairs.new.rows, [] if mistake.rows is None else mistake.rows)
            are_back = [(at_fault & ~np.asarray(rows)).sum() for rows in changed]
            if min(are_back) >= max(LEAST_ROWS, MAJORITY * at_fault.sum()):
                return True
        return False

    @cached_property
    def _earlier(self) -> Sequence[Baseline]:
        return self._baseline.earlier()

    @cached_property
    def _steps(self) -> list[tuple[Report, Report]]:
        """The report of each version, after the report of the version before it."""
        return [*pairwise(each.report for each in reversed([self._baseline, *self._earlier]))]

    def _is_habit(self, did: Callable[[Report, Report], bool]) -> bool:
        """Whether `did(before, now)` held for enough of the steps from one version to the next.

        A step that a person had to accept was an exception, and makes no habit.
        """
        steps = [did(before, now) for before, now in self._steps if not _was_accepted(now)]
        return any(steps) and sum(steps) >= min(HABIT, len(steps) / 2)


def _was_accepted(report: Report) -> bool:
    return any(waiver.startswith(f"{CONTENT}/") for waiver in report.waived)


def _filled(report: Report, column: str) -> float:
    """Return the share of a version's rows that had a value in a column, or NaN if unknown."""
    values = next((each.values for each in report.columns if each.name == column), None)
    return np.nan if values is None else values / max(report.tally.read, 1)
