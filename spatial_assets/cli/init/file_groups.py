"""The files that `init` gives to one layer, and the `matches` that it writes for them."""

import glob
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.formats.core.file_names import is_clutter
from spatial_assets.resources.formats.datasets import files_of
from spatial_assets.resources.formats.match_names import SORTABLE_DATE, date_in
from spatial_assets.resources.sources.base import ALL, NEWEST
from spatial_assets.wording import counted


@dataclass(frozen=True)
class FileGroup:
    """One file, or a pattern with the files that it matches in the order of their names."""

    source: Path
    paths: Sequence[Path]
    matches: str | None = None

    @property
    def stem(self) -> str:
        """What the names of a pattern's files have in common, or "" for a single file."""
        return (
            re.sub(r"[*?]|\[.*?\]", "", self.source.name.partition(".")[0]) if self.matches else ""
        )

    @property
    def summary(self) -> str:
        """How a pattern's files are read, as in "the newest of 3 files"."""
        files = counted(len(self.paths), "file")
        return f"{files} read as one" if self.matches == ALL else f"the newest of {files}"

    @property
    def setting(self) -> str:
        """The line for layers.yaml that says how a pattern's files are read."""
        if self.matches == ALL:
            return f"matches: {ALL}  # or `{NEWEST}`, if the files are versions of one dataset"
        return f"matches: {NEWEST}  # or `{ALL}`, if the files are parts of one dataset"


def is_pattern(place: str) -> bool:
    """Whether a path or an address has wildcards, and is not simply the name of something."""
    return bool(re.search(r"[*?\[]", place)) and not Path(place).exists()


def matching(pattern: str) -> FileGroup:
    """Return a pattern's files: as versions if only their dates differ, and otherwise as parts."""
    found = [Path(name) for name in sorted(glob.glob(pattern, recursive=True))]  # noqa: PTH207
    sidecars = {part for path in found if path.is_file() for part in files_of(path)[1:]}
    paths = [path for path in found if path not in sidecars and not is_clutter(path.name)]
    if not paths:
        raise ConfigError(f"Nothing matches {pattern}.")
    are_versions = len({*map(_undated, paths)}) == 1 and all(date_in(p.name) for p in paths)
    return FileGroup(Path(pattern), paths, NEWEST if are_versions else ALL)


def dated_series(paths: Sequence[Path]) -> Iterator[FileGroup]:
    """Yield each path by itself, but several whose names differ only in a date as one pattern."""
    by_pattern: dict[Path, list[Path]] = defaultdict(list)
    for path in paths:
        by_pattern[_undated(path)].append(path)
    for pattern, members in by_pattern.items():
        # A pattern that matched another layer's file too would one day read that file.
        if len(members) > 1 and matching(str(pattern)).paths == sorted(members):
            yield FileGroup(pattern, sorted(members), NEWEST)
        else:
            yield from (FileGroup(path, [path]) for path in members)


def _undated(path: Path) -> Path:
    """Return the path with a wildcard in place of the date in its name, as a pattern."""
    return Path(glob.escape(str(path.parent)), SORTABLE_DATE.sub("*", glob.escape(path.name)))
