"""The counters: sums over a log that only grows.

Each row counts under the source group that it was recorded with. So when a layer moves to another
group, its old series stand still and its new ones start from zero.
"""

from collections import Counter
from collections.abc import Mapping

import sqlalchemy as sa

from checks.verdicts import Verdict
from resources.ledger.records import Records
from resources.ledger.tables import Judgement

Totals = Mapping[tuple[str, ...], int]


def features_by_verdict(records: Records, groups: Mapping[str, str]) -> Totals:
    """By layer, source group and verdict. `groups` has each configured layer's."""
    labels = Judgement.layer, Judgement.source_group, Judgement.verdict
    query = (
        sa.select(*labels, sa.func.sum(Judgement.features), sa.func.sum(Judgement.offending))
        .where(Judgement.counted, Judgement.layer.in_(groups))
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
        sa.select(sa.func.min(Judgement.id))
        .where(Judgement.expected_srid.is_not(None), Judgement.arrival_id.is_not(None))
        .group_by(Judgement.arrival_id)
    )
    labels = (
        Judgement.layer,
        Judgement.source_group,
        Judgement.expected_srid,
        Judgement.observed_srid,
    )
    query = (
        sa.select(*labels, sa.func.count())
        .where(Judgement.id.in_(first_refusals), Judgement.layer.in_(groups))
        .group_by(*labels)
        .order_by(*labels)
    )
    return {tuple(map(str, row[:-1])): row[-1] for row in records.session.execute(query)}
