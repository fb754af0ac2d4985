"""Exports that are files in the store. Their writers are imported late: GDAL is slow to load."""

import shutil
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Self

from resources.digests import checksum
from resources.exports.base import Content, Export, Written
from resources.formats.extract import Adjustments, Extract


class FileExport(Export):
    suffix: ClassVar[str]
    media_type: ClassVar[str]

    @property
    def file(self) -> str:
        return self.layer + self.suffix

    @property
    def target(self) -> str:
        return self.store.target(self.file)

    @classmethod
    def stamps(cls, exports: Sequence[Self]) -> list[str | None]:
        return exports[0].store.stamps([export.file for export in exports])

    def write(self, content: Content) -> Written:
        path = content.scratch / self.file
        written = Written(self.save(content.extract, path, self.layer), checksum(path))
        content.confirm_lock()
        self.store.publish(path, self.file, move=True)
        return written

    @staticmethod
    @abstractmethod
    def save(extract: Extract, path: Path, layer: str) -> Adjustments:
        """To a new file, in a folder where it may leave others."""


class Artifact(FileExport):
    """The version's own file, as it is."""

    is_always_wgs84 = True

    def write(self, content: Content) -> Written:
        content.confirm_lock()
        self.store.publish(content.extract.artifact, self.file)
        return Written()


class GeoParquet(Artifact):
    suffix = ".parquet"
    media_type = "application/vnd.apache.parquet"

    @staticmethod
    def save(extract: Extract, path: Path, layer: str) -> Adjustments:
        from resources.formats.writers.geoparquet import write_geoparquet

        return write_geoparquet(extract, path)


class PMTiles(Artifact):
    suffix = ".pmtiles"
    media_type = "application/vnd.pmtiles"

    @staticmethod
    def save(extract: Extract, path: Path, layer: str) -> Adjustments:
        shutil.copyfile(extract.artifact, path)
        return Adjustments()


class GeoPackage(FileExport):
    suffix = ".gpkg"
    media_type = "application/geopackage+sqlite3"

    @staticmethod
    def save(extract: Extract, path: Path, layer: str) -> Adjustments:
        from resources.formats.exporting import export_file

        export_file(extract.artifact, path, extract.shapes.types, has_gaps=extract.shapes.has_gaps)
        return Adjustments()


class FlatGeobuf(GeoPackage):
    suffix = ".fgb"
    media_type = "application/vnd.flatgeobuf"
