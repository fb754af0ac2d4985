"""Exports that are files in the store. Their writers are imported late: GDAL is slow to load."""

import shutil
from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import ClassVar, Self

from spatial_assets.resources.exports.base import Export, ExportContent, Written
from spatial_assets.resources.formats.artifacts.extract import Adjustments, Extract
from spatial_assets.resources.formats.base import Writer
from spatial_assets.resources.storage.digests import checksum, content_checksum
from spatial_assets.resources.storage.sqlite_files import is_geopackage


class FileExport(Export):
    """An export that is one file in the store, named for its layer."""

    suffix: ClassVar[str]
    media_type: ClassVar[str]

    @property
    def file(self) -> str:
        return self.layer + self.suffix

    @property
    def target(self) -> str:
        return self.store.target(self.file)

    @property
    def title(self) -> str:
        return self.file

    @property
    def shaping_settings(self) -> list[object]:
        # The credit counts even for a format that does not store it, so that an edit of the credit
        # also reaches the catalog.
        own = [self.settings.credit.texts, "spatial" if self.settings.is_sorted else None]
        return [*super().shaping_settings, *filter(None, own)]

    @classmethod
    def stamps(cls, exports: Sequence[Self]) -> list[str | None]:
        return exports[0].store.stamps([export.file for export in exports])

    def write(self, content: ExportContent) -> Written:
        path = content.scratch / self.file
        adjustments = self.save(content.extract, path, self.layer)
        whole = checksum(path)
        of_content = content_checksum(path) if is_geopackage(path) else whole
        self.store.publish(path, self.file, partial(content.make_way, of_content), move=True)
        return Written(adjustments, whole, of_content)

    @staticmethod
    @abstractmethod
    def save(extract: Extract, path: Path, layer: str) -> Adjustments:
        """Write the extract to a new file, and return what the format could not take as it was.

        Other files may be left in the same folder.
        """


class ArtifactExport(FileExport):
    """An export that publishes the version's own file, byte for byte, unless it is to be sorted."""

    is_always_wgs84 = True

    def write(self, content: ExportContent) -> Written:
        if content.extract.sorting_folder:
            return super().write(content)
        self.store.publish(content.extract.artifact, self.file, partial(content.make_way, None))
        return Written()


class GeoParquet(ArtifactExport):
    """The published GeoParquet file of a layer of features."""

    suffix = ".parquet"
    media_type = "application/vnd.apache.parquet"

    @staticmethod
    def save(extract: Extract, path: Path, layer: str) -> Adjustments:
        """Write the extract as new GeoParquet, since it may be in another CRS or only some rows."""
        from spatial_assets.resources.formats.artifacts.writer import write_geoparquet

        return write_geoparquet(extract, path)


class PMTiles(ArtifactExport):
    """The published PMTiles file of a layer of tiles."""

    suffix = ".pmtiles"
    media_type = "application/vnd.pmtiles"

    @staticmethod
    def save(extract: Extract, path: Path, layer: str) -> Adjustments:
        """Copy the version's own file whole, whatever CRS, columns or box the extract names."""
        shutil.copyfile(extract.artifact, path)
        return Adjustments()


def export_kind(writer: Writer) -> type[FileExport]:
    """Return the kind of export that a format's writer gives."""

    class WrittenFile(FileExport):
        suffix = writer.suffix
        media_type = writer.media_type
        is_always_wgs84 = writer.is_always_wgs84
        takes_tables = writer.takes_tables

        @staticmethod
        def save(extract: Extract, path: Path, layer: str) -> Adjustments:
            adjustments: Adjustments = resolve_name(writer.function)(extract, path, layer)
            return adjustments

    return WrittenFile
