"""Refuse a file that would make GDAL read other files on this machine."""

import re
from pathlib import Path

from spatial_assets.resources.errors import DeliveryError
from spatial_assets.resources.formats.core import searching
from spatial_assets.resources.formats.core.file_names import suffix
from spatial_assets.resources.formats.gdal.dataset import Dataset
from spatial_assets.resources.formats.gdal.guard import Guard

_LINKS = {
    ".vrt": rb"",
    ".tab": rb"(?i)open\s+table|IsSeamless|\bfile\s+\"[^\"]*[/\\]",
}


class LinkGuard(Guard):
    """The guard of every format that has none of its own."""

    @classmethod
    def prepare(cls, dataset: Dataset, files: list[Path], encoding: str | None) -> Dataset:
        """Refuse any VRT file, and a MapInfo table that points to other files."""
        pattern = _LINKS.get(suffix(dataset.path))
        if pattern is not None and re.search(pattern, searching.ends(dataset.path)):
            raise DeliveryError(
                f"{dataset.name} points to other files.", advice="Deliver the data itself."
            )
        return super().prepare(dataset, files, encoding)
