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
        source = content.spare or content.extract.artifact
        self.store.publish(source, self.file, move=source is content.spare)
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
        from resources.formats.writers.geopackage import write_geopackage

        return write_geopackage(extract, path, layer)


class FlatGeobuf(FileExport):
    suffix = ".fgb"
    media_type = "application/vnd.flatgeobuf"

    @staticmethod
    def save(extract: Extract, path: Path, layer: str) -> Adjustments:
        from resources.formats.writers.flatgeobuf import write_flatgeobuf

        return write_flatgeobuf(extract, path, layer)


class Shapefile(FileExport):
    suffix = ".shp.zip"
    media_type = "application/zip"

    @staticmethod
    def save(extract: Extract, path: Path, layer: str) -> Adjustments:
        from resources.formats.writers.shapefile import write_shapefile

        return write_shapefile(extract, path, layer)


class GeoJSON(FileExport):
    suffix = ".geojson"
    media_type = "application/geo+json"
    is_always_wgs84 = True

    @staticmethod
    def save(extract: Extract, path: Path, layer: str) -> Adjustments:
        from resources.formats.writers.geojson import write_geojson

        return write_geojson(extract, path, layer)


class CSV(FileExport):
    suffix = ".csv"
    media_type = "text/csv"

    @staticmethod
    def save(extract: Extract, path: Path, layer: str) -> Adjustments:
        from resources.formats.writers.csv import write_csv

        return write_csv(extract, path, layer)
