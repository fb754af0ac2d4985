"""`where`: leave rows out before they are judged, and count them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pyarrow as pa

from checks.core.numbering import Numbering
from checks.core.wording import counted
from resources.formats.batches import joined
from resources.formats.features import Features
from resources.shaping.conditions import Condition
from resources.shaping.engine import running_engine

MOST_BATCH_ROWS = 65_536


@contextmanager
def filtered(features: Features, where: str | None) -> Iterator[Features]:
    if where is None or features.declared == 0:  # an empty GeoJSON file has no columns to name
        yield features
        return
    with running_engine() as engine:
        yield _kept(features, Condition(engine, "where", where, features.attributes))


def _kept(features: Features, condition: Condition) -> Features:
    numbering = Numbering()
    unreadable: dict[int, str] = {}

    def batches() -> Iterator[pa.RecordBatch]:
        delivered = passed = undecided = 0
        for batch in features.batches:
            holds = condition.evaluate(batch)
            kept = np.array(holds.fill_null(False))
            faulty = np.fromiter(features.unreadable, int)
            here = faulty[(faulty >= delivered) & (faulty < delivered + len(batch))] - delivered
            if condition.uses_geometry:  # it cannot speak for a position that could not be read
                kept[here] = True
            positions = passed + np.cumsum(kept) - 1
            for row in here[kept[here]]:
                unreadable[int(positions[row])] = features.unreadable[int(delivered + row)]
            numbering.add(kept)
            undecided += int((np.asarray(holds.is_null()) & ~kept).sum())
            delivered, passed = delivered + len(batch), passed + int(kept.sum())
            yield batch.filter(kept)
        if undecided:
            features.notes.append(
                f"For {counted(undecided, 'row')} `where` is null, so it leaves "
                f"{'that' if undecided == 1 else 'those'} out too."
            )

    return replace(
        features,
        batches=joined(batches(), MOST_BATCH_ROWS),
        numbering=numbering,
        unreadable=unreadable,
    )
