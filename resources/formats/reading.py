"""Open any delivery as features."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import pyarrow as pa

from spatial_assets.resources.errors import Defect, DeliveryError
from spatial_assets.resources.formats.base import Reader
from spatial_assets.resources.formats.core.features import (
    GEOMETRY,
    Features,
    ReadOptions,
    choose_layer,
    distinct_names,
    undecodable,
    with_null_geometry,
)
from spatial_assets.resources.formats.core.file_names import PACKED, files_below, suffix
from spatial_assets.resources.formats.core.unpacking import unpack
from spatial_assets.resources.formats.datasets import datasets, plain_tables
from spatial_assets.resources.formats.kml import reader as kml
from spatial_assets.resources.formats.pages.manifest import is_download
from spatial_assets.resources.formats.registry import format_of, reader_of
from spatial_assets.resources.formats.sniffing import sniffed_suffix

MOST_DEPTH = 2


@contextmanager
def open_features(
    path: Path, options: ReadOptions, scratch: Path | None = None
) -> Iterator[Features]:
    """Open a delivery as features, for the length of a `with` block.

    `path` is a file, an archive, a folder or a download of a service's pages. The delivery is only
    read. Whatever must be written goes into a temporary folder below `scratch`, or below the
    system's own if that is None.

    Raises:
        DeliveryError: The delivery cannot be read without loss.
    """
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        if options.all_parts and not is_download(path):
            yield _all_parts(path, replace(options, all_parts=False), Path(folder))
            return

        found = [path] if is_download(path) else _datasets(path, Path(folder), options)
        dataset, inner = _chosen(found, options.layer, path.name, options)
        if _is_packed(dataset):  # an archive may hold another, but no deeper
            (within := Path(folder, "inner")).mkdir()
            dataset, inner = _chosen(
                _datasets(dataset, within, options), inner, dataset.name, options
            )
        if _is_packed(dataset):
            raise DeliveryError(f"{path.name} has archives nested more than two deep.")

        with _open(dataset, replace(options, layer=inner), Path(folder)) as features:
            tidied = _tidied(features, dataset.name, options.encoding)
            yield tidied if options.has_geometry else _as_table(tidied)


def _all_parts(path: Path, options: ReadOptions, scratch: Path) -> Features:
    """Read every dataset in a folder or an archive as one delivery.

    `options.layer` is a pattern for the names of the parts to read. If it matches none, it names
    the layer to read within each part.
    """
    from spatial_assets.resources.formats import many_parts

    found = dict(_parts_in(path, scratch))
    pattern = (options.layer or "").lower()
    if named := {
        name: each for name, each in found.items() if fnmatchcase(each.stem.lower(), pattern)
    }:
        found, options = named, replace(options, layer=None)
    elif options.layer:
        for name, each in found.items():  # a file of one layer would otherwise be read as it is
            if suffix(each) == ".shp":
                raise DeliveryError(
                    f'No part is called "{options.layer}". The parts have names such as {name}.'
                )

    return many_parts.read(found, options, partial(open_features, scratch=scratch))


def _parts_in(path: Path, scratch: Path, depth: int = 0) -> Iterator[tuple[str, Path]]:
    """Yield the name and path of each dataset at or below `path`, unpacking archives on the way.

    The name is the dataset's path from the top, and may pass through archives.
    """
    if not (_is_packed(path) or path.is_dir()) or suffix(path) in (".kmz", ".gdb"):
        yield "" if depth else path.name, path
        return
    if depth > MOST_DEPTH:
        raise DeliveryError(f"{path.name} has archives nested more than two deep.")

    folder = path
    if _is_packed(path):
        unpack(path, folder := Path(tempfile.mkdtemp(dir=scratch), "unpacked"))
    sure, perhaps = datasets(folder)
    plain = [*plain_tables(folder), *(file for file in files_below(folder) if not suffix(file))]
    if not (members := sorted([*sure, *perhaps] or plain, key=_in_natural_order)):
        raise DeliveryError(f"{path.name} holds no .shp or other dataset that can be read.")

    for member in members:
        for inner, dataset in _parts_in(member, scratch, depth + 1):
            yield member.relative_to(folder).joinpath(inner).as_posix(), dataset


def _in_natural_order(path: Path) -> list[str]:
    """Return a sort key that puts sheet_2 before sheet_10."""
    return [word.zfill(20) if word.isdigit() else word for word in re.split(r"(\d+)", str(path))]


def layer_names(path: Path, *, has_geometry: bool = True) -> list[str]:
    """Return the values that the setting `layer` can take for this delivery, or for its tables."""
    options = ReadOptions(has_geometry=has_geometry)
    if is_download(path):
        return [path.stem]
    with tempfile.TemporaryDirectory() as folder:
        found = _filled(_datasets(path, Path(folder), options), path.name)
        if len(found) > 1:
            return _names(found)
        if reader := _own_reader(found[0]):
            return reader.layer_names(found[0], options)
        if suffix(found[0]) in PACKED:
            return [found[0].stem]
        from spatial_assets.resources.formats import gdal_reader, staging

        dataset = staging.stage(found[0], Path(folder, "staged"), None)
        if dataset.has_one_layer:
            return [found[0].stem]
        return gdal_reader.layer_names(dataset, options)


def _chosen(
    found: list[Path], wanted: str | None, where: str, options: ReadOptions
) -> tuple[Path, str | None]:
    """Return the dataset to read, and the layer that is wanted within it, if any.

    `wanted` is a file, `file:layer`, or a layer that only one of the files has.
    """
    if wanted is None:
        found = _filled(found, where)
    if len(found) == 1:
        return found[0], wanted
    names = _names(found)
    outer, _, inner = (wanted or "").partition(":")
    if wanted and outer not in names:
        holders = [d for d in found if wanted in layer_names(d, has_geometry=options.has_geometry)]
        if len(holders) == 1:
            return holders[0], wanted
    return found[choose_layer(names, outer or None, where)], inner or None


def _filled(found: list[Path], where: str) -> list[Path]:
    """Return the datasets, without those files of a KMZ that have no placemarks.

    A KMZ is one document, and such files hold only its styles or links. If no file has placemarks,
    all are returned.
    """
    if not where.lower().endswith(".kmz"):
        return found
    return [path for path in found if kml.is_kml(path) and kml.has_placemarks(path)] or found


def _datasets(path: Path, scratch: Path, options: ReadOptions) -> list[Path]:
    """Return the datasets in a file or folder. An archive is unpacked into `scratch`."""
    if not path.exists():
        raise DeliveryError(f"There is no file {path}.")

    ending = sniffed_suffix(path) if path.is_file() else ""
    if ending == ".html":
        raise DeliveryError(
            f"{path.name} is a web page, and not data. It may be a login or an error.",
            Defect.WEB_PAGE,
            advice="If the page links to the data, set `link` in layers.yaml.",
        )
    if ending and not path.suffix:
        named = scratch / f"{path.name}{ending}"
        named.symlink_to(path.absolute())
        path = named

    folder = path
    if _is_packed(path):
        unpack(path, folder := scratch / "unpacked")
    if not folder.is_dir():
        return [path]

    sure, perhaps = datasets(folder)
    if options.headings or not options.has_geometry:
        sure = sorted([*sure, *perhaps, *plain_tables(folder)])
    if not (sure or perhaps):
        names = ", ".join(file.name for file in [*files_below(folder)][:8]) or "nothing"
        raise DeliveryError(
            f"{path.name} holds no .shp or other dataset that can be read. It holds {names}."
        )
    return sure or perhaps


def _is_packed(path: Path) -> bool:
    return suffix(path) in PACKED and not path.is_dir()


def _names(datasets: list[Path]) -> list[str]:
    """Return the shortest names that tell the datasets apart: their stems, or ends of paths."""
    for depth in range(max(len(path.parts) for path in datasets)):
        names = ["/".join(path.parts[-depth:]) if depth else path.stem for path in datasets]
        if len(set(names)) == len(names):
            break
    return names


@contextmanager
def _open(path: Path, options: ReadOptions, scratch: Path) -> Iterator[Features]:
    """Open one dataset as a service's pages, with its format's own reader, or with GDAL."""
    # The readers are imported on demand, since GDAL alone takes a third of a second to load.
    if is_download(path):
        from spatial_assets.resources.formats.pages import reading

        with reading.read(path, options, scratch) as features:
            yield features
        return

    reader = _own_reader(path)
    if (options.xy or options.headings) and not (reader and reader.takes_xy):
        setting = "xy" if options.xy else "headings"
        raise DeliveryError(
            f"`{setting}` is for CSV files and workbooks, and {path.name} is neither.",
            Defect.SETTING,
        )

    if reader:
        opened = reader.open(path, options, scratch)
    else:
        from spatial_assets.resources.formats import gdal_reader, staging

        dataset = staging.stage(path, scratch / "staged", options.encoding)
        opened = gdal_reader.read(dataset, options)
    with opened as features:
        yield features


def _own_reader(path: Path) -> Reader | None:
    """Return the reader of the file's format, or None if GDAL is to read the file."""
    if reader := reader_of(format_of(path)):
        return reader
    return kml.KmlReader() if kml.is_kml(path) else None


def _tidied(features: Features, where: str, encoding: str | None) -> Features:
    """Return the features with distinct column names, and refuse text that does not decode."""
    names = distinct_names(features.attributes.names, [GEOMETRY], fold_case=False)
    renames = zip(features.attributes.names, names, strict=True)
    notes = [f'Column "{old}" is published as "{new}".' for old, new in renames if old != new]
    fields = [field.with_name(name) for field, name in zip(features.attributes, names, strict=True)]

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in features.batches:
            for name, column in zip(names, batch.columns, strict=False):
                try:
                    column.validate(full=True)
                except pa.ArrowInvalid:
                    raise undecodable(f'Column "{name}" of {where}', encoding) from None
            yield batch.rename_columns([*names, GEOMETRY])

    features.notes += notes  # the same list, which the reader adds to as it goes
    return replace(features, attributes=pa.schema(fields), batches=batches())


def _as_table(features: Features) -> Features:
    """Return the features as a table, without any geometry that they have."""
    return replace(
        features,
        batches=(with_null_geometry(batch.drop_columns(GEOMETRY)) for batch in features.batches),
        has_geometry=False,
        crs=None,
        crs_is_assumed=False,
        has_unsure_axes=False,
        unreadable={},
    )
