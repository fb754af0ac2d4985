"""Write an extract as FlatGeobuf."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from spatial_assets.geo.geometry.wkb import Shapes
from spatial_assets.resources import gdal
from spatial_assets.resources.formats.artifacts.extract import Adjustments, Extract
from spatial_assets.resources.formats.core.features import GEOMETRY
from spatial_assets.resources.formats.core.geometry_types import common_type, dimensions
from spatial_assets.resources.formats.gdal.writer import confirm_whole, gdal_crs, write_layer
from spatial_assets.resources.formats.writing.disk import write_failures
from spatial_assets.resources.formats.writing.notes import Notes
from spatial_assets.resources.formats.writing.parts import note_empty_features, note_empty_parts


def write_flatgeobuf(extract: Extract, path: Path, layer: str) -> Adjustments:
    """Write an extract to a FlatGeobuf file, and return what had to be adjusted."""
    types, has_gaps = extract.shapes
    kind, extras = common_type(types), dimensions(types)
    notes, count = Notes(), 0
    letters = "".join(letter for letter in "ZM" if letter in "".join(extras))

    def surveyed(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        nonlocal count
        for batch in batches:
            count += len(batch)
            shapes = Shapes.scan(batch[GEOMETRY])
            note_empty_features(shapes, notes.add)
            note_empty_parts(shapes, notes.add)
            yield batch

    with write_failures(path), extract.read() as features:
        features.crs, features.batches = gdal_crs(extract.crs), surveyed(features.batches)
        if not letters or (len(extras) == 1 and kind):
            stored = write_layer(features, path, layer, types, indexed=not has_gaps)
        else:
            # In FlatGeobuf, all rows have Z or M or none does. pyogrio can neither fill them in
            # nor declare "any type, with Z", so ogr2ogr converts a staged GeoPackage.
            with TemporaryDirectory(dir=path.parent) as folder:
                staged = Path(folder, "staged.gpkg")
                stored = write_layer(features, staged, "staged", types, indexed=False)
                index = f"SPATIAL_INDEX={'NO' if has_gaps else 'YES'}"
                options = ["-f", "FlatGeobuf", "-nln", layer, "-dim", f"XY{letters}", "-lco", index]
                gdal.translate(staged, path, [*options, "-nlt", (kind or "Geometry") + letters])
            confirm_whole(path, layer, count)

    for letter in letters:
        if any(letter not in extra for extra in extras):
            notes.add(f"Rows that had no {letter} have a {letter} of 0")
    for field in features.attributes:
        if pa.types.is_date(field.type):
            notes.add("Dates read as midnight", field.name)
    if has_gaps:
        notes.add("There is no spatial index, since some rows have no geometry")
    elif count > 1:
        notes.add("Rows are in the order of the spatial index")
    return Adjustments(stored.renamed, stored.notes + notes.adjustments().notes)
