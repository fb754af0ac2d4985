"""Which of a glob's matches is the newest."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from spatial_assets.resources.formats import match_names

# The files of one upload follow each other within this time.
TOGETHER_S = 300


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
