"""The counters: sums over a log that only grows.

Each row counts under the source group that it was recorded with. So when a layer moves to another
group, its old series stand still and its new ones start from zero.
"""

from collections import Counter
from collections.abc import Mapping

import sqlalchemy as sa

from checks.crs.verdicts import Verdict
from resources.ledger.records import Records
from resources.ledger.tables import ValidationRecord

Totals = Mapping[tuple[str, ...], int]


def features_by_verdict(records: Records, groups: Mapping[str, str]) -> Totals:
    """By layer, source group and verdict. `groups` has each configured layer's."""
    labels = ValidationRecord.layer, ValidationRecord.source_group, ValidationRecord.verdict
    query = (
        sa.select(
            *labels, sa.func.sum(ValidationRecord.features), sa.func.sum(ValidationRecord.offending)
        )
        .where(ValidationRecord.counted, ValidationRecord.layer.in_(groups))
        .group_by(*labels)
    )
    totals: Counter[tuple[str, ...]] = Counter()
    for layer, group, verdict, features, offending in records.session.execute(query):
        totals[layer, group, str(verdict)] += int(offending)
        totals[layer, group, Verdict.OK] += int(features - offending)
    sources = sorted({*groups.items(), *(key[:2] for key in totals)})
    return {(*source, v): totals[*source, v] for source in sources for v in Verdict}


def drifts(records: Records, groups: Mapping[str, str]) -> Totals:
    """By layer, source group, expected SRID and observed SRID."""
    first_refusals = (
        sa.select(sa.func.min(ValidationRecord.id))
        .where(
            ValidationRecord.expected_srid.is_not(None), ValidationRecord.arrival_id.is_not(None)
        )
        .group_by(ValidationRecord.arrival_id)
    )
    labels = (
        ValidationRecord.layer,
        ValidationRecord.source_group,
        ValidationRecord.expected_srid,
        ValidationRecord.observed_srid,
    )
    query = (
        sa.select(*labels, sa.func.count())
        .where(ValidationRecord.id.in_(first_refusals), ValidationRecord.layer.in_(groups))
        .group_by(*labels)
        .order_by(*labels)
    )
    return {tuple(map(str, row[:-1])): row[-1] for row in records.session.execute(query)}
