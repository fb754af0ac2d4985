"""Exports that are files in the store."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Self

from resources.exports.base import Content, Export


class FileExport(Export):
    suffix: ClassVar[str]

    @property
    def file(self) -> str:
        return self.layer + self.suffix

    @property
    def target(self) -> str:
        return self.store.target(self.file)

    @classmethod
    def stamps(cls, exports: Sequence[Self]) -> list[str | None]:
        return exports[0].store.stamps([export.file for export in exports])

    def write(self, content: Content) -> None:
        path = self.prepare(content)
        content.confirm_lock()
        self.store.publish(path, self.file, move=path != content.artifact)

    def prepare(self, content: Content) -> Path:
        """The file to publish: the artifact itself, or one made from it in `content.scratch`."""
        return content.artifact


class GeoParquet(FileExport):
    suffix = ".parquet"


class PMTiles(FileExport):
    suffix = ".pmtiles"


class GeoPackage(FileExport):
    suffix = ".gpkg"

    def prepare(self, content: Content) -> Path:
        return _written_by_gdal(content, self.file)


class FlatGeobuf(FileExport):
    suffix = ".fgb"

    def prepare(self, content: Content) -> Path:
        return _written_by_gdal(content, self.file)


def _written_by_gdal(content: Content, file: str) -> Path:
    from resources.formats.exporting import export_file  # GDAL takes a third of a second to load

    path, report = content.scratch / file, content.report
    has_gaps = bool(report.tally.without_geometry)
    export_file(content.artifact, path, report.geometry_types, has_gaps=has_gaps)
    return path
