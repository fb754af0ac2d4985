"""Write an extract as GeoParquet."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np

from checks.geometry.wkb import Shapes
from resources.formats.extract import Adjustments, Extract
from resources.formats.geoparquet import Writer


def write_geoparquet(extract: Extract, path: Path) -> Adjustments:
    with extract.read() as features, ExitStack() as stack:
        writer, types = Writer(path, features.attributes, extract.crs), set()
        stack.callback(writer.abandon)
        for *attributes, wkb in (batch.columns for batch in features.batches):
            shapes = Shapes.scan(wkb)
            types.update(np.unique(shapes.types).tolist())
            writer.write(attributes, wkb, shapes.feature_bounds(shapes.run_bounds(shapes.points())))
        writer.finish(types - {0})
    return Adjustments()
