"""Open a download of pages as features."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from spatial_assets.checks.core.columns import ROW_ID
from spatial_assets.geo.proj.interpretation import is_known
from spatial_assets.resources.errors import Defect, DeliveryError
from spatial_assets.resources.formats.core.coded_values import CodedValues, with_names
from spatial_assets.resources.formats.core.features import AnyCase, Features, ReadOptions, free_name
from spatial_assets.resources.formats.core.plain_shapes import plain_shapes
from spatial_assets.resources.formats.pages import esri_json, geojson, gml, soda_json
from spatial_assets.resources.formats.pages.columns import TextPage, typed
from spatial_assets.resources.formats.pages.manifest import Manifest
from spatial_assets.resources.formats.pages.stored import StoredPages


@contextmanager
def read(folder: Path, options: ReadOptions, scratch: Path) -> Iterator[Features]:
    """Open a download's folder as features, with x first, for the length of a `with` block."""
    try:
        pages = StoredPages(folder, Manifest.read(folder))
    except ValueError:
        raise DeliveryError(f"{folder.name} is not a download of a service's pages.") from None
    with _opened(pages, options, scratch) as features:
        if pages.manifest.north_first:
            features = replace(features, batches=map(_swapped, features.batches))
        if options.names_codes:
            features = with_names(features, pages.manifest.coded_values or CodedValues())
        # An unknown CRS counts as none, as it does in a file, so the setting `crs` can supply one.
        if features.crs and not is_known(features.crs):
            features.notes.append(f'The service calls its CRS "{features.crs}", which is unknown.')
            features = replace(features, crs=None)
        yield replace(
            features,
            stated_count=pages.manifest.count,
            has_unsure_axes=pages.manifest.has_unsure_axes,
        )


@contextmanager
def _opened(pages: StoredPages, options: ReadOptions, scratch: Path) -> Iterator[Features]:
    """Open the pages with the reader for their format, with the axes in the service's order."""
    manifest = pages.manifest

    def features_of(texts: Iterable[TextPage], kinds: Mapping[str, str]) -> Features:
        found = typed(texts, kinds, options.text_columns, scratch / "pages.arrows")
        return Features(
            _with_row_ids(found.attributes, manifest),
            found.batches,
            manifest.crs,
            manifest.is_crs_assumed,
            notes=found.notes,
            declares_columns=bool(kinds),
            text_columns=found.text_columns,
        )

    if manifest.format == soda_json.FORMAT:
        is_wanted = options.has_geometry and not options.xy
        geometry = soda_json.geometry_column(pages, options.layer) if is_wanted else None
        others = {name: kind for name, kind in manifest.kinds.items() if name != geometry}
        kinds = {name: "text" if kind == soda_json.SHAPE else kind for name, kind in others.items()}
        if geometry or not options.has_geometry:
            yield features_of(soda_json.text_pages(pages, geometry), kinds)
        else:
            yield _as_table(pages, kinds, options, scratch)
    elif options.xy:
        raise DeliveryError(
            f"`xy` names columns of coordinates, but {pages.folder.stem} has geometry of its own.",
            Defect.SETTING,
        )
    elif manifest.format == esri_json.FORMAT:
        yield features_of(esri_json.text_pages(pages), manifest.kinds)
    elif manifest.format == geojson.FORMAT or not manifest.pages:
        yield features_of(geojson.text_pages(pages), manifest.kinds)
    else:
        with gml.read(pages, options, scratch) as features:
            if manifest.geometry:
                kinds = {gml.ID_COLUMN: "text"} if manifest.has_ids else {}
                yield features_of(gml.text_pages(features), {**kinds, **manifest.kinds})
            else:
                yield replace(features, crs=manifest.crs)


def _as_table(
    pages: StoredPages, kinds: Mapping[str, str], options: ReadOptions, scratch: Path
) -> Features:
    """Read Socrata rows as a CSV file, to find their positions in ordinary columns."""
    from spatial_assets.resources.formats.tables import reader as table

    soda_json.write_table(pages, path := scratch / f"{pages.folder.stem}.csv")
    texts = AnyCase(
        [*options.text_columns, *(name for name, kind in kinds.items() if kind == "text")]
    )
    return table.read(path, replace(options, encoding=None, text_columns=texts), scratch)


def _with_row_ids(attributes: pa.Schema, manifest: Manifest) -> pa.Schema:
    """Return the schema with its id columns marked, and a free name for the features' own ids."""
    fields = []
    for field in attributes:
        if field.name in (manifest.row_id, geojson.FEATURE_ID):
            field = field.with_metadata({ROW_ID: b""})
        if field.name == geojson.FEATURE_ID:
            field = field.with_name(free_name("id", attributes.names))
        fields.append(field)
    return pa.schema(fields)


def _swapped(batch: pa.RecordBatch) -> pa.RecordBatch:
    shapes, _ = plain_shapes(batch.columns[-1])
    wkb = shapes.moved(shapes.points()[::-1]).column()
    return pa.record_batch([*batch.columns[:-1], wkb], batch.schema.names)
