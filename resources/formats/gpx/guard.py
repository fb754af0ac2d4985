"""Refuse a GPX file whose positions GDAL would misread, and keep all of its links."""

import re
from dataclasses import replace
from pathlib import Path

from spatial_assets.resources.errors import DeliveryError
from spatial_assets.resources.formats.core import searching
from spatial_assets.resources.formats.gdal import (
    documents,
)
from spatial_assets.resources.formats.gdal.dataset import Dataset
from spatial_assets.resources.formats.gdal.guard import Guard

_MOST_LINKS = 100  # GDAL allows no more
_POINT = rb"<(?:\w+:)?(?:wpt|rtept|trkpt)\b"
_NUMBER = rb"""\s*=\s*["']\s*[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?\s*["']"""
# GDAL reads a number only up to a comma or a letter, and passes over a point with no position.
_UNREADABLE = rb"(%s(?!(?=[^>]*\slat%s)(?=[^>]*\slon%s))[^>]*>)" % (_POINT, _NUMBER, _NUMBER)
_VERTEX_DATA = rb"<(?:rtept|trkpt)\b[^>]*[^/]>\s*<[^/]"


class GpxGuard(Guard):
    """The guard for GPX, which has no schema, and which GDAL parses some features ahead."""

    @classmethod
    def prepare(cls, dataset: Dataset, files: list[Path], encoding: str | None) -> Dataset:
        """Refuse a file that is cut off or has a bad position, and make room for its links."""
        documents.require_whole_xml(dataset, files[0], encoding)
        if tag := next(searching.each_match(dataset.path, _UNREADABLE), None):
            shown = re.sub(r"\s+", " ", tag.decode(errors="replace"))[:80]
            raise DeliveryError(
                f"{dataset.name} has a position that is not two plain numbers: {shown}."
            )

        # GDAL drops an element's links past the second, unless it is told how many there may be.
        most = run = 0
        for tag in searching.each_match(dataset.path, rb"<(link|wpt|rte|trk)"):
            most = max(most, run := run + 1 if tag == b"link" else 0)

        notes = []
        if searching.contains(dataset.path, _VERTEX_DATA):
            notes = ["Vertices' heights and times are only in `track_points` and `route_points`."]
        return replace(
            dataset, options={"N_MAX_LINKS": str(min(max(most, 2), _MOST_LINKS))}, notes=notes
        )

    @property
    def declares_columns(self) -> bool:
        """False, since GPX has no schema."""
        return False

    @property
    def reads_ahead(self) -> bool:
        """True, since GDAL parses GPX some features ahead."""
        return True
