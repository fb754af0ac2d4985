"""Which column of the old artifact is which of the new."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import pyarrow as pa

from spatial_assets.resources.diff.artifact import Artifact
from spatial_assets.resources.formats.core.features import folded
from spatial_assets.resources.formats.shapefile.dbf_writer import NAME_BYTES, short_names

# The columns that ArcGIS, GDAL and QGIS number afresh in each export.
_ROW_NUMBERS = re.compile(r"objectid(_\d+)?|fid|ogc_fid|oid_?")


class ColumnPair(NamedTuple):
    """A column of the old artifact, and the column of the new that corresponds to it."""

    old: pa.Field
    new: pa.Field


@dataclass(frozen=True)
class PairedColumns:
    """How the attribute columns of two artifacts pair up, and which were added or dropped."""

    compared: list[ColumnPair]
    key: list[ColumnPair]
    """The columns of the key. Empty unless both sides have all of them."""
    added: list[str]
    dropped: list[str]
    row_ids: list[str]
    """The columns on both sides that are not compared, since they only number the rows."""
    volatile: list[str] = field(default_factory=list)
    """The columns that are not compared, since `volatile_columns` names them."""
    regenerated: list[str] = field(default_factory=list)
    """The columns that are not compared, since each export makes their values anew."""

    def without_volatile(self, is_volatile: Callable[[str], bool]) -> Self:
        """Return a copy that compares no volatile column, unless that is part of the key."""
        left = [p for p in self.compared if p not in self.key and is_volatile(p.new.name)]
        compared = [pair for pair in self.compared if pair not in left]
        return replace(self, compared=compared, volatile=[pair.new.name for pair in left])

    def without_regenerated(self, left: list[ColumnPair]) -> Self:
        """Return a copy that does not compare these columns, and has no key if that needs one."""
        return replace(
            self,
            compared=[pair for pair in self.compared if pair not in left],
            key=[] if any(pair in left for pair in self.key) else self.key,
            regenerated=[pair.new.name for pair in left],
        )

    @classmethod
    def of(
        cls, old: Artifact, new: Artifact, key: Sequence[str], *, with_row_ids: bool = False
    ) -> Self:
        """Pair the columns of two artifacts by name.

        A row id is compared only if it is in `key`, or if `with_row_ids` is true.
        """
        names = _matches(old.attributes.names, new.attributes.names)
        pairs = [
            ColumnPair(old.attributes.field(a), new.attributes.field(b)) for a, b in names.items()
        ]
        by_name = {folded(side.name): pair for pair in pairs for side in pair}
        keyed = [by_name[folded(name)] for name in key if folded(name) in by_name]
        old_ids, new_ids = (set() if with_row_ids else row_ids(side) for side in (old, new))
        ids = [p for p in pairs if (p.old.name in old_ids or p.new.name in new_ids)]
        return cls(
            compared=[pair for pair in pairs if pair in keyed or pair not in ids],
            key=keyed if len(keyed) == len(key) else [],
            added=[n for n in new.attributes.names if n not in {*names.values(), *new_ids}],
            dropped=[n for n in old.attributes.names if n not in {*names, *old_ids}],
            row_ids=[pair.new.name for pair in ids if pair not in keyed],
        )


def row_ids(artifact: Artifact) -> set[str]:
    """Return the columns that only number an artifact's rows."""
    return {
        column.name
        for column in artifact.report.columns
        if column.row_id or (column.kind != "text" and _ROW_NUMBERS.fullmatch(folded(column.name)))
    }


def _matches(old: Sequence[str], new: Sequence[str]) -> dict[str, str]:
    """Return the new name of each old column that has a match, in the old order.

    Names are matched exactly, then in any case, and then as a Shapefile shortens them.

    >>> _matches(["Zip", "population_20", "population_21"], ["population", "populati_1", "ZIP"])
    {'Zip': 'ZIP', 'population_20': 'population', 'population_21': 'populati_1'}
    """
    found = {name: name for name in old if name in new}
    for spellings in (lambda name: [name], _shortened):
        found |= _claim(old, new, found, spellings)
    backwards = _claim(new, old, {b: a for a, b in found.items()}, _shortened)
    found |= {a: b for b, a in backwards.items()}
    return {name: found[name] for name in old if name in found}


def _claim(
    ours: Sequence[str],
    theirs: Sequence[str],
    found: dict[str, str],
    spellings: Callable[[str], list[str]],
) -> dict[str, str]:
    """Match each of our names that is not yet `found` with a free name of theirs, by spelling."""
    free = {folded(name): name for name in theirs if name not in found.values()}
    claimed = {}
    for name in (name for name in ours if name not in found):
        if matches := [each for each in map(folded, spellings(name)) if each in free]:
            claimed[name] = free.pop(matches[0])
    return claimed


def _shortened(name: str) -> list[str]:
    """Return the names that a Shapefile may give a long name.

    It may be cut, cut and numbered as GDAL does, or tagged as our own export does.
    """
    if len(name.encode()) <= NAME_BYTES:
        return []
    cut, stem = (name.encode()[:n].decode(errors="ignore") for n in (NAME_BYTES, NAME_BYTES - 2))
    return [cut, *(f"{stem}_{number}" for number in range(1, 10)), *short_names([name])]
