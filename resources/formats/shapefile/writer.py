"""Write an extract as a zipped Shapefile. GDAL writes only its geometry."""

import json
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyproj import CRS
from pyproj.exceptions import CRSError

from spatial_assets.checks.core.declaration import same_numbers
from spatial_assets.geo.geometry.wkb import POINT, SHELL, Shapes, type_name
from spatial_assets.geo.proj.interpretation import horizontal
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.formats.artifacts.extract import Adjustments, Extract
from spatial_assets.resources.formats.core.batches import BATCH_BYTES
from spatial_assets.resources.formats.core.features import GEOMETRY, GEOMETRY_FIELD
from spatial_assets.resources.formats.core.geometry_types import as_multi, common_type, dimensions
from spatial_assets.resources.formats.gdal.writer import UNDEFINED_CRS, layer_type, write_batches
from spatial_assets.resources.formats.shapefile.dbf_writer import DbfTable
from spatial_assets.resources.formats.writing import parts
from spatial_assets.resources.formats.writing.disk import write_failures
from spatial_assets.resources.formats.writing.notes import Note, Notes
from spatial_assets.resources.formats.writing.values import with_a_column

# Many readers hold a position in a file in a signed 32-bit integer.
MOST_PART_BYTES = 2**31 - 1
_SHP_HEADER_BYTES = 100


def write_shapefile(extract: Extract, path: Path, layer: str) -> Adjustments:
    """Write an extract to a zipped Shapefile, and return what had to be adjusted.

    If any columns are renamed, the zip also has a list of them. A layer or a CRS that a Shapefile
    cannot hold is a `ConfigError`.
    """
    # The rows are not sorted, since the errors here give row numbers, which must be the delivery's.
    extract, notes = replace(extract, sorting_folder=None), Notes()
    prj = _prj(extract.crs, notes.add)

    with extract.read() as features:
        features = with_a_column(features, notes.add)
        table = DbfTable(features.attributes, notes)
        types = _survey(features.batches, table, notes.add)
    adjustments = notes.adjustments(features.attributes.names, table.names)

    with (
        write_failures(path),
        TemporaryDirectory(dir=path.parent) as folder,
        zipfile.ZipFile(path, "w") as archive,
        extract.read() as features,
    ):
        shp = Path(folder, "staged.shp")
        _write_geometry(extract, shp, types)
        members: dict[str, Iterable[bytes]] = {
            "shp": _blocks(shp),
            "shx": _blocks(shp.with_suffix(".shx")),
            "dbf": table.blocks(with_a_column(features, notes.add).batches),
            "prj": [prj.encode()],
            "cpg": [b"UTF-8"],
        }
        if adjustments.renamed:
            members["fields.txt"] = _legend(adjustments.renamed)

        for suffix, blocks in members.items():
            entry = zipfile.ZipInfo(f"{layer}.{suffix}")  # dated 1980, so the bytes never vary
            entry.compress_type, entry.external_attr = zipfile.ZIP_DEFLATED, 0o100644 << 16
            with archive.open(entry, "w") as member:
                member.writelines(blocks)
    return adjustments


def _prj(crs: str, note: Note) -> str:
    """Return the text of the .prj file, or refuse a CRS that it cannot state.

    Esri's WKT has no place for a datum shift, and spells some projections as others.
    """
    parsed = CRS.from_user_input(crs)
    stated = parsed if parsed.is_compound else horizontal(crs)
    if len(stated.axis_info) < len(parsed.axis_info):
        note("The .prj does not say that heights are ellipsoidal")
    with suppress(CRSError):
        wkt = stated.to_wkt("WKT1_ESRI")
        if not horizontal(crs).is_bound and (
            stated.equals(wkt, ignore_axis_order=True) or same_numbers(crs, wkt)
        ):
            return wkt
    raise ConfigError(
        f"A Shapefile's .prj cannot state the CRS {parsed.name if '[' in crs else crs}. "
        "Choose another CRS with `export_crs:`, or export gpkg instead."
    )


def _survey(batches: Iterator[pa.RecordBatch], table: DbfTable, note: Note) -> list[str]:
    """Measure the table and return the geometry types, in a pass before anything is written.

    A layer that will not fit in a Shapefile is refused.
    """
    first_rows: dict[str, int] = {}
    size = _SHP_HEADER_BYTES
    for batch in batches:
        shapes = Shapes.scan(batch[GEOMETRY])
        rows = np.flatnonzero(parts.filled(shapes))
        for code, first in zip(*np.unique(shapes.types[rows], return_index=True), strict=True):
            first_rows.setdefault(type_name(code), table.rows + rows[first] + 1)
        _refuse_mixture(first_rows)
        _note_changes(shapes, note)
        table.measure(batch)

        size += _shp_bytes(shapes)
        if max(size, table.size) > MOST_PART_BYTES:
            raise ConfigError(
                f"A Shapefile's {'.shp' if size > table.size else '.dbf'} holds at most 2 GB, "
                f"which the layer exceeds within its first {table.rows:,} rows. "
                "Export gpkg instead."
            )

    if {"Point", "MultiPoint"} <= {name.partition(" ")[0] for name in first_rows}:
        note("Single geometries are MultiPoints of one part")
    return list(first_rows)


def _refuse_mixture(first_rows: dict[str, int]) -> None:
    if any(name.startswith("GeometryCollection") for name in first_rows):
        rule = "holds no geometry collections"
    elif first_rows and not common_type(first_rows):
        rule = "holds only points, only lines or only areas"
    elif len(dimensions(first_rows)) > 1:
        rule = "has Z or M in all rows or in none"
    else:
        return
    found = ", ".join(f"{name} (first in row {row:,})" for name, row in first_rows.items())
    raise ConfigError(
        f"A Shapefile {rule}, and the layer has {found}. Split the layer, or export gpkg instead."
    )


def _note_changes(shapes: Shapes, note: Note) -> None:
    parts.note_empty_features(shapes, note)
    parts.note_empty_parts(shapes, note)
    is_multi = np.isin(shapes.types % 1000, (parts.MULTILINE, parts.MULTIPOLYGON))
    if (is_multi & (parts.part_counts(shapes) == 1)).any():
        note("Multi-geometries of one part read as single ones")
    if ((shapes.role >= SHELL) & ~parts.left_handed(shapes)).any():
        note("Rings are reversed where needed, so that outer ones run clockwise")


def _shp_bytes(shapes: Shapes) -> int:
    """Return how many bytes the shapes take in a .shp, by Esri's record layouts.

    Points that become multipoints take more, so the file's size is checked again once written.
    """
    is_path = shapes.role != POINT
    kinds, width = shapes.types[shapes.owner[shapes.leading]] % 1000, shapes.width[shapes.leading]
    # A box of two vertices and a count of vertices, then for lines and areas a count of parts.
    preambles = (kinds != POINT) * (2 * width + 4) + 4 * is_path[shapes.leading]
    return int(12 * len(shapes) + preambles.sum() + 4 * is_path.sum() + shapes.size @ shapes.width)


def _write_geometry(extract: Extract, shp: Path, types: list[str]) -> None:
    schema = pa.schema([GEOMETRY_FIELD])

    def storable(wkb: pa.Array) -> pa.RecordBatch:
        wkb = pc.if_else(parts.filled(Shapes.scan(wkb)), wkb, None)  # empty ones may be of any type
        is_multipoint = common_type(types) == "MultiPoint"
        return pa.record_batch([as_multi(wkb) if is_multipoint else wkb], schema=schema)

    with replace(extract, columns=()).read() as features:
        batches = (storable(batch[GEOMETRY]) for batch in features.batches)
        write_batches(schema, batches, shp, shp.stem, layer_type(types), UNDEFINED_CRS, {})
    if shp.stat().st_size > MOST_PART_BYTES:
        raise ConfigError(
            "A Shapefile's .shp holds at most 2 GB, and the layer needs more. Export gpkg instead."
        )


def _blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(partial(file.read, BATCH_BYTES), b"")


def _legend(renamed: dict[str, str]) -> Iterator[bytes]:
    """Yield a line for each renamed column, with its short name and its full name.

    The full name is in quotes, which show its spaces and keep it on one line.
    """
    for name, short in renamed.items():
        yield f"{short} = {json.dumps(name, ensure_ascii=False)}\r\n".encode()
