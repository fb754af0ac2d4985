"""Refuse a GeoPackage that is cut off or in use, and restore the columns that GDAL loses."""

import shutil
import struct
from collections.abc import Collection
from pathlib import Path

import pyarrow as pa

from spatial_assets.resources.errors import DeliveryError
from spatial_assets.resources.formats.core.crs_codes import as_listed
from spatial_assets.resources.formats.core.integrity import header_of, require_size
from spatial_assets.resources.formats.gdal import layer_choice
from spatial_assets.resources.formats.gdal.dataset import Dataset
from spatial_assets.resources.formats.gdal.guard import Guard
from spatial_assets.resources.formats.geopackage import columns


class GeoPackageGuard(Guard):
    """The guard for GeoPackage and SQLite.

    `columns.py` reads with SQLite itself what GDAL would leave out or misread.
    """

    @classmethod
    def prepare(cls, dataset: Dataset, files: list[Path], encoding: str | None) -> Dataset:
        """Refuse a database that is cut off or in use, and stage a copy of one in WAL mode."""
        database, *journals = files
        require_whole_database(database, journals)
        if uses_wal(database):  # SQLite would write its index beside the link's target
            dataset.path.unlink()
            shutil.copyfile(database, dataset.path)
        return super().prepare(dataset, files, encoding)

    def restore(
        self, left_out: list[str], id_columns: Collection[str]
    ) -> tuple[pa.Table, list[str]]:
        """Return the columns that GDAL leaves out or misreads, and their names.

        A table with a second geometry column is refused, unless `layer` has named the first.
        """
        dataset, info = self.dataset, self.info
        restored, geometries = columns.restore(dataset.path, info, left_out)
        if geometries and not self.choice.names_geometry:
            raise layer_choice.extra_geometry_error(
                dataset.name, info.name, info.geometries[0], geometries
            )
        return restored, restored.column_names

    def crs(self) -> str | None:
        """Return the layer's CRS. A GeoPackage's definition wins over a code it contradicts."""
        info = self.info
        if info.driver != "GPKG" or not info.crs:
            return info.crs
        return as_listed(info.crs, columns.crs_definition(self.dataset.path, info.name))


def require_whole_database(path: Path, journals: list[Path]) -> None:
    """Refuse a file that has `journals`, is not SQLite, or is shorter than its header says."""
    if journals:
        raise DeliveryError(
            f"{path.name} is open in another program: its latest edits are in {journals[0].name}.",
            advice="Close that program, or deliver a fresh export.",
        )
    header = header_of(path, 100)
    if not header.startswith(b"SQLite format 3"):
        raise DeliveryError(f"{path.name} is not a GeoPackage or SQLite file.")
    page_size, changes, pages, valid_for = struct.unpack_from(">16xH6xII60xI", header)
    if changes == valid_for:
        require_size(path, pages * (page_size if page_size > 1 else 2**16))


def uses_wal(database: Path) -> bool:
    """Whether a SQLite file's header says that it is in write-ahead log mode."""
    return header_of(database, 100)[18] == 2
