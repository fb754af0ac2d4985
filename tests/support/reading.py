"""A delivery as its reader gives it, without the cost of the gate."""

import shapely

from spatial_assets.resources.formats.core.features import GEOMETRY, ReadOptions
from spatial_assets.resources.formats.reading import open_features


def columns_of(path, **options):
    """Each column's values, with geometry as WKT."""
    with open_features(path, ReadOptions(**options)) as features:
        rows = [row for batch in features.batches for row in batch.to_pylist()]
        columns = {name: [row[name] for row in rows] for name in features.attributes.names}
    wkb = [row[GEOMETRY] for row in rows]
    return columns | {GEOMETRY: shapely.to_wkt(shapely.from_wkb(wkb)).tolist()}
