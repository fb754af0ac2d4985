"""Whether a glob's matches are successive versions, or parts of one dataset.

Names and times are cheap, and settle most globs. Only where they do not are the files compared.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

from spatial_assets.resources.formats import match_names
from spatial_assets.resources.formats.core.file_names import suffix
from spatial_assets.resources.formats.registry import KNOWN_SUFFIXES

if TYPE_CHECKING:
    from spatial_assets.resources.sources.covered_areas import CoveredArea

# The files of one upload follow each other within this time.
TOGETHER_S = 300
# With four, one version in the wrong place is outvoted, and left for the gate to explain.
MOST_COMPARED = 4
# Of two years that lie apart, one may be mislabelled. So many are more likely postcodes.
LEAST_CODES = 3


@dataclass(frozen=True)
class GlobMatch:
    path: Any
    name: str
    """Its path from where the pattern starts."""
    modified: float


def newest_first(matches: Iterable[GlobMatch]) -> list[GlobMatch]:
    """Files that came together were copied in any order, so dates in their names count for more."""
    ordered = sorted(matches, key=lambda match: (match.modified, match.name), reverse=True)
    batch = _with_the_newest(ordered)
    if all(match_names.date_in(match.name) for match in batch):
        batch.sort(key=lambda match: match_names.date_in(match.name) or "", reverse=True)
    return [*batch, *ordered[len(batch) :]]


def _with_the_newest(matches: Sequence[GlobMatch]) -> list[GlobMatch]:
    return [match for match in matches if matches[0].modified - match.modified < TOGETHER_S]


def _varied(matches: list[GlobMatch]) -> list[GlobMatch]:
    """The newest, but with those first whose names have other words, or a crowd could hide one."""
    by_words: dict[str, GlobMatch] = {}
    for match in matches:
        by_words.setdefault(re.sub(r"[\d ]", "", match_names.series(match.name)), match)
    chosen = [*dict.fromkeys([*by_words.values(), *matches])][:MOST_COMPARED]
    return sorted(chosen, key=matches.index)


@dataclass(frozen=True)
class PossibleParts:
    """Matches whose names and times do not show them to be versions."""

    compared: list[GlobMatch]
    """The newest of each series, newest first."""
    named_as_parts: bool
    came_together: bool
    is_numbered: bool
    """Whether the names differ in just one number, or in what may be a time."""
    may_be_sequence: bool
    """Whether that number counts up, or may be a time."""

    @classmethod
    def among(cls, matches: Sequence[GlobMatch]) -> Self | None:
        """`matches` are newest first."""
        newest: dict[str, GlobMatch] = {}
        data = ("", suffix(matches[0].path), *KNOWN_SUFFIXES)  # and no notes or checksums
        for match in matches:
            if suffix(match.path) in data:
                newest.setdefault(match_names.series(match.name), match)
        if len(newest) == 1:
            batch = _with_the_newest(matches)[:MOST_COMPARED]
            if len(batch) < LEAST_CODES or not match_names.may_be_codes([m.name for m in batch]):
                return None
            return cls(batch, False, True, is_numbered=True, may_be_sequence=True)
        compared = _varied([*newest.values()])
        named = match_names.names_a_part(next(iter(newest)))
        together = any(a.modified - b.modified < TOGETHER_S for a, b in pairwise(compared))
        numbers = match_names.differing_numbers(newest)
        if numbers is None:
            return cls(compared, named, together, is_numbered=False, may_be_sequence=False)
        running, times = match_names.is_running(numbers), match_names.may_be_times(numbers)
        if running and not (named or together):
            return None
        is_numbered = times or max(map(len, numbers)) == 1
        return cls(compared, named, together, is_numbered, may_be_sequence=running or times)

    def evidence(self, ground_of: Callable[[GlobMatch], "CoveredArea | None"]) -> str | None:
        """What shows them to be parts, if anything does."""
        signs = []
        for sign, shares_features in self._comparisons(ground_of):
            if shares_features and self.is_numbered:
                return None
            signs.append(sign)
        found = [sign for sign in signs if sign]
        if not found or (self.is_numbered and 2 * len(found) <= len(signs)):
            return None
        return found[0]

    def _comparisons(
        self, ground_of: Callable[[GlobMatch], "CoveredArea | None"]
    ) -> Iterator[tuple[str | None, bool]]:
        """For each match and the next: any sign that they are parts, and whether they are alike."""
        # Too slow an import for taking a stamp.
        from spatial_assets.resources.sources.covered_areas import Likeness, likeness

        readable = ((match, ground) for match in self.compared if (ground := ground_of(match)))
        for (later, one), (earlier, other) in pairwise(readable):
            found, both = likeness(one, other), f"{later.name} and {earlier.name}"
            sign = None
            if found is Likeness.OTHER_GROUND:
                sign = f"{both} cover different ground"
            elif found is Likeness.SAME_GROUND and self.named_as_parts:
                sign = f"{both} are named as parts, and hold different features"
            elif found is Likeness.SAME_GROUND and self.came_together and not self.may_be_sequence:
                sign = f"{both} hold different features, and several matches came together"
            yield sign, found is Likeness.SAME_FEATURES
