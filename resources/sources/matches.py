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
# With four matches compared, one version in the wrong place is outvoted, and is left for the gate
# to explain.
MOST_COMPARED = 4
# If two files named for years cover different ground, one may be mislabelled. With this many files,
# the numbers are more likely postcodes than years.
LEAST_CODES = 3


@dataclass(frozen=True)
class GlobMatch:
    """A file or folder that matches a glob."""

    path: Any
    name: str
    """The match's path, from the folder where the pattern starts."""
    modified: float
    """When it was last modified, as Unix time. It may be 0 if that is unknown or not needed."""


def newest_first(matches: Iterable[GlobMatch]) -> list[GlobMatch]:
    """Return the matches from newest to oldest, by when they were modified.

    The files of one upload are copied in any order. So the matches that came together with the
    newest are ordered by the dates in their names, if each of them has one.
    """
    ordered = sorted(matches, key=lambda match: (match.modified, match.name), reverse=True)
    batch = _with_the_newest(ordered)
    if all(match_names.date_in(match.name) for match in batch):
        batch.sort(key=lambda match: match_names.date_in(match.name) or "", reverse=True)
    return [*batch, *ordered[len(batch) :]]


def _with_the_newest(matches: Sequence[GlobMatch]) -> list[GlobMatch]:
    """Return the matches that came together with the first, which is the newest."""
    return [match for match in matches if matches[0].modified - match.modified < TOGETHER_S]


def _varied(matches: list[GlobMatch]) -> list[GlobMatch]:
    """Choose the matches to compare: the newest of each wording of the name, then the next newest.

    Otherwise a crowd of similar names could hide the one match that is named differently.
    """
    by_words: dict[str, GlobMatch] = {}
    for match in matches:
        by_words.setdefault(re.sub(r"[\d ]", "", match_names.series(match.name)), match)
    chosen = [*dict.fromkeys([*by_words.values(), *matches])][:MOST_COMPARED]
    return sorted(chosen, key=matches.index)


@dataclass(frozen=True)
class PossibleParts:
    """Matches whose names and times do not show them to be versions."""

    compared: list[GlobMatch]
    """The matches whose content is to be compared, newest first.

    Each is the newest of its series, unless there is only one series. A series is a name without
    its dates and version marks.
    """
    named_as_parts: bool
    """Whether the newest match has a name such as `part 1` or `2 of 5`."""
    came_together: bool
    """Whether any two of the compared matches were modified within `TOGETHER_S` of each other."""
    is_numbered: bool
    """Whether the names differ in just one number, or in what may be a time."""
    may_be_sequence: bool
    """Whether that number counts up, or may be a time."""

    @classmethod
    def among(cls, matches: Sequence[GlobMatch]) -> Self | None:
        """Return the matches that may be parts, or None if names and times show versions.

        `matches` must be newest first.
        """
        newest: dict[str, GlobMatch] = {}
        data = ("", suffix(matches[0].path), *KNOWN_SUFFIXES)  # leaves out notes and checksums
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

    def evidence(self, area_of: Callable[[GlobMatch], "CoveredArea | None"]) -> str | None:
        """Return a clause that says why the matches seem to be parts, or None if they do not.

        `area_of` gives the area that a match covers, or None if the match cannot be read.
        """
        found_evidence = []
        for evidence, shares_features in self._comparisons(area_of):
            if shares_features and self.is_numbered:
                return None
            found_evidence.append(evidence)
        found = [evidence for evidence in found_evidence if evidence]
        if not found or (self.is_numbered and 2 * len(found) <= len(found_evidence)):
            return None
        return found[0]

    def _comparisons(
        self, area_of: Callable[[GlobMatch], "CoveredArea | None"]
    ) -> Iterator[tuple[str | None, bool]]:
        """Compare each readable match with the next.

        For each pair, yield any evidence that they are parts, and whether their features are the
        same.
        """
        # Imported late, since taking a stamp must be quick.
        from spatial_assets.resources.sources.covered_areas import Likeness, likeness

        readable = ((match, ground) for match in self.compared if (ground := area_of(match)))
        for (later, one), (earlier, other) in pairwise(readable):
            found, both = likeness(one, other), f"{later.name} and {earlier.name}"
            evidence = None
            if found is Likeness.OTHER_GROUND:
                evidence = f"{both} cover different ground"
            elif found is Likeness.SAME_GROUND and self.named_as_parts:
                evidence = f"{both} are named as parts, and hold different features"
            elif found is Likeness.SAME_GROUND and self.came_together and not self.may_be_sequence:
                evidence = f"{both} hold different features, and several matches came together"
            yield evidence, found is Likeness.SAME_FEATURES
