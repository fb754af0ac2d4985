"""The counters: sums over a log that only grows, so each scrape adds only the new rows.

Each row counts under the source group that it was recorded with. So when a layer moves to another
group, its old series stand still and its new ones start from zero.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

import sqlalchemy as sa
from sqlalchemy.orm import aliased

from spatial_assets.checks.core.verdicts import Verdict
from spatial_assets.resources.ledger.records import Condition, Records
from spatial_assets.resources.ledger.tables import ValidationRecord

Labels = tuple[str, ...]


@dataclass(frozen=True)
class Totals:
    """The counters' sums over the validation log, up to the row `last_id`."""

    last_id: int = 0
    last_checked_at: datetime | None = None
    """The time of the row `last_id`, which shows that the log is still the one that was summed."""
    features: Counter[Labels] = field(default_factory=Counter)
    refusals: Counter[Labels] = field(default_factory=Counter)

    def brought_up_to_date(self, records: Records) -> Self:
        """Return these totals plus the log's newer rows, or new totals if it is another log."""
        summed = records.session.get(ValidationRecord, self.last_id)
        if self.last_checked_at != (summed.checked_at if summed else None):
            return type(self)().brought_up_to_date(records)  # a backup has been restored
        newest = sa.select(ValidationRecord).order_by(ValidationRecord.id.desc()).limit(1)
        if (last := records.session.scalar(newest)) is None:
            return self
        is_new = ValidationRecord.id.between(self.last_id + 1, last.id)
        features = self.features + _features(records, is_new)
        refusals = self.refusals + _refusals(records, is_new)
        return type(self)(last.id, last.checked_at, features, refusals)

    def features_by_verdict(self, groups: Mapping[str, str]) -> dict[Labels, int]:
        """Return the number of features delivered, by layer, source group and verdict.

        `groups` gives the source group of each configured layer. Other layers are left out.
        """
        sources = {*groups.items(), *(key[:2] for key in self.features if key[0] in groups)}
        labels = ((*source, verdict) for source in sorted(sources) for verdict in Verdict)
        return {each: self.features[each] for each in labels}

    def drifts(self, groups: Mapping[str, str]) -> dict[Labels, int]:
        """Return the refused changes of CRS, by layer, source group, expected and observed SRID."""
        return {key: count for key, count in sorted(self.refusals.items()) if key[0] in groups}


def _features(records: Records, is_new: Condition) -> Counter[Labels]:
    """Count the new rows' features: offending features under their verdict, and the rest as ok."""
    labels = ValidationRecord.layer, ValidationRecord.source_group, ValidationRecord.verdict
    sums = sa.func.sum(ValidationRecord.features), sa.func.sum(ValidationRecord.offending)
    query = sa.select(*labels, *sums).where(is_new, ValidationRecord.counted).group_by(*labels)
    totals: Counter[Labels] = Counter()
    for layer, group, verdict, features, offending in records.session.execute(query):
        totals[layer, group, str(verdict)] += int(offending)
        totals[layer, group, Verdict.OK] += int(features - offending)
    return totals


def _refusals(records: Records, is_new: Condition) -> Counter[Labels]:
    """Count the new refused changes of CRS. An arrival counts once, however often it is checked."""
    earlier = aliased(ValidationRecord)
    was_refused = sa.exists().where(
        earlier.arrival_id == ValidationRecord.arrival_id,
        earlier.id < ValidationRecord.id,
        earlier.expected_srid.is_not(None),
    )
    query = sa.select(
        ValidationRecord.layer,
        ValidationRecord.source_group,
        ValidationRecord.expected_srid,
        ValidationRecord.observed_srid,
    ).where(
        is_new,
        ValidationRecord.expected_srid.is_not(None),
        ValidationRecord.arrival_id.is_not(None),
        ~was_refused,
    )
    return Counter(tuple(map(str, row)) for row in records.session.execute(query))
