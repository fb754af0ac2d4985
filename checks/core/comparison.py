"""A sample of a delivery's rows beside the same rows of an earlier version.

`resources/diff/sampled.py` makes these from two artifacts.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spatial_assets.checks.core.bookkeeping import is_named_row_id
from spatial_assets.geo.footprint import Marks
from spatial_assets.geo.geometry.arrays import MAJORITY, Floats, Indices, Keys, Mask, Points

# Fewer rows than this can agree on anything by chance.
LEAST_ROWS = 10
# Serial numbers may have gaps, but span no more than this many times as many numbers as rows.
SERIAL_SPAN = 1.5
# A UUID such as Esri's GlobalID, or a hash. It has a letter, so that no long number counts.
_TOKEN, _LETTER = r"(?i)^\{?[0-9a-f]{8}[-0-9a-f]{4,}\}?$", "(?i)[a-f]"


@dataclass(frozen=True)
class Values:
    """One column's values in a sample."""

    array: pa.Array
    keys: Keys
    """A hash of each value, which is equal for equal values in either version, and 0 for none."""

    @cached_property
    def text(self) -> pa.Array | None:
        """The values if they are text, or else None."""
        is_dictionary = pa.types.is_dictionary(self.array.type)
        array = self.array.dictionary_decode() if is_dictionary else self.array
        is_text = pa.types.is_string(array.type) or pa.types.is_large_string(array.type)
        return array if is_text else None

    @cached_property
    def numbers(self) -> Floats | None:
        """The values as floats with NaN for null, or None unless the column holds numbers."""
        tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
        if not any(test(self.array.type) for test in tests):
            return None
        return np.asarray(self.array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))

    @cached_property
    def distinct(self) -> int:
        """The number of different values."""
        return len(np.unique(self.keys[self.keys != 0]))

    def is_serial(self, rows: int) -> bool:
        """Whether the values only count a layer of so many rows, as 1, 2, 3 or "roads.7" do.

        An export may hand out such numbers afresh. Ranks look the same.
        """
        numbers = self.numbers
        if self.text is not None:
            stems = pc.replace_substring_regex(self.text, r"\d{1,15}$", "")
            digits = pc.struct_field(pc.extract_regex(self.text, r"(?P<n>\d{1,15})$"), "n")
            if pc.count_distinct(stems).as_py() == 1:
                numbers = digits.cast(pa.float64()).to_numpy(zero_copy_only=False)
        if numbers is None or not len(numbers) or not np.isfinite(numbers).all():
            return False
        is_whole = bool((numbers == np.floor(numbers)).all())
        is_varied = self.distinct > MAJORITY * len(numbers)
        return is_whole and is_varied and bool(np.ptp(numbers) <= SERIAL_SPAN * rows)

    def is_machine_id(self, rows: int) -> bool:
        """Whether the values are serial numbers, UUIDs or hashes, which an export may make anew."""
        if self.text is not None and pc.all(pc.match_substring_regex(self.text, _TOKEN)).as_py():
            return bool(pc.any(pc.match_substring_regex(self.text, _LETTER)).as_py())
        return self.is_serial(rows)


@dataclass(frozen=True)
class Sample:
    """Some rows of one version."""

    rows: Indices
    """The position of each among all the version's rows."""
    centres: Marks
    heights: Floats
    """The greatest Z of each, or NaN where it has none."""
    columns: Mapping[str, Values]
    """The columns that both versions have, by their names in the delivery."""

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, which: Indices) -> Self:
        """Return the entries at these positions in the sample."""
        columns = {
            name: Values(each.array.take(which), each.keys[which])
            for name, each in self.columns.items()
        }
        return type(self)(self.rows[which], self.centres[which], self.heights[which], columns)


@dataclass(frozen=True)
class Pairs:
    """Rows that are in both versions. The two samples have them in the same order."""

    old: Sample
    new: Sample
    changed: Mapping[str, Mask]
    """For each column, the pairs in which its value differs by more than a format's rounding."""

    def __len__(self) -> int:
        return len(self.new)

    def mostly_agree(self, without: Collection[str] = ()) -> bool:
        """Whether at least half of the columns that vary have kept their value in most pairs.

        If not, the rows may only share a number or a position, and be other rows.
        """
        varied = [
            n for n, each in self.new.columns.items() if each.distinct > 1 and n not in without
        ]
        differing = sum(self.changed[name].mean() > MAJORITY for name in varied)
        return bool(differing <= MAJORITY * len(varied))


class OldPlaces(NamedTuple):
    """An even sample of the earlier version's places, in the order of its rows."""

    lonlat: Points
    are_gone: Mask
    """Which of the places have no row of the delivery in them."""


class Comparison(ABC):
    """A delivery beside an earlier version. A small layer's samples have all of its rows."""

    old_count: int
    new_count: int
    """How many rows each side has in all."""
    old: Sample
    new: Sample
    """A sample of each side. It has every row that lies in one of the sampled places."""
    key: Sequence[str]
    """The columns of the layer's `key`, if both sides have them."""
    in_place: Pairs
    """The sampled rows that lie alone in the same place on both sides."""

    @cached_property
    def machine_ids(self) -> set[str]:
        """The columns of serial numbers, UUIDs or hashes."""
        return {n for n, each in self.old.columns.items() if each.is_machine_id(self.old_count)}

    @property
    def lasting_key(self) -> set[str]:
        """The columns of the `key` that a user relies on, whatever their values look like."""
        return {name for name in self.key if not is_named_row_id(name)}

    @property
    @abstractmethod
    def by_identity(self) -> Pairs:
        """The sampled rows paired by the key or a column like one, wherever they lie."""

    @property
    @abstractmethod
    def old_places(self) -> OldPlaces:
        """Where the earlier version's rows lay, and which of them have gone."""

    @abstractmethod
    def are_as_frequent(self, column: str, keys: Keys) -> Mask:
        """Return which of these values the column holds just as often on both sides."""

    @abstractmethod
    def renamed(self, gone: Sequence[str], added: Sequence[str]) -> dict[str, str]:
        """Return the new name of each of the `gone` columns that is one of the `added`."""

    @cached_property
    def pairs(self) -> Pairs:
        """The best pairing for comparing values: by place, unless that finds few of the rows."""
        if len(self.in_place) > MAJORITY * min(len(self.old), len(self.new)):
            return self.in_place
        return max(self.in_place, self.by_identity, key=len)
