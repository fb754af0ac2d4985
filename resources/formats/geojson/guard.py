"""Refuse a JSON file that is cut off or only one page, and keep its ids, digits and CRS."""

import json
import re
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from spatial_assets.geo.proj.interpretation import is_known
from spatial_assets.resources.errors import Defect, DeliveryError
from spatial_assets.resources.formats.core import integrity, searching, temporal
from spatial_assets.resources.formats.core.crs_codes import resolved_crs
from spatial_assets.resources.formats.core.file_names import suffix
from spatial_assets.resources.formats.gdal import (
    documents,
    gdal_warnings,
)
from spatial_assets.resources.formats.gdal.dataset import Dataset
from spatial_assets.resources.formats.gdal.guard import Guard
from spatial_assets.resources.formats.geojson import GEOJSON_DRIVERS, JSON_LINES, review, stated_crs

_ESRI = b'"esriGeometry'
_ESRI_BEYOND_GDAL = rb'"(curvePaths|curveRings|originPosition)"\s*:'
_DEFAULT_CRS = ("EPSG:4326", "EPSG:4979")


class JsonGuard(Guard):
    """The guard for GeoJSON, TopoJSON and Esri JSON.

    `review.py` parses GeoJSON's features where GDAL may have altered them.
    """

    @classmethod
    def may_be_empty(cls, path: Path) -> bool:
        """Whether the file is JSON lines, in which no lines mean no features."""
        return suffix(path) in JSON_LINES

    @classmethod
    def prepare(cls, dataset: Dataset, files: list[Path], encoding: str | None) -> Dataset:
        """Refuse JSON that is cut off, is one page or is beyond GDAL, and see if it names a CRS."""
        path, name = dataset.path, dataset.name
        ends = documents.as_utf8(dataset, files[0], encoding)
        if suffix(path) == ".topojson" or _ESRI in ends:
            integrity.require_parsable_whole(name, dataset.size)
        if suffix(path) in JSON_LINES:
            require_whole_last_line(path, name)

        count = integrity.require_whole_reply(path, name)
        if _ESRI in ends and (beyond := searching.matches(path, _ESRI_BEYOND_GDAL)):
            raise DeliveryError(
                f"{name} uses Esri JSON's {beyond[0].decode()}, which cannot be read.",
                advice="Ask the service for GeoJSON.",
            )

        review.unquote_coordinates(path)
        stated = stated_crs.stated_in(path, name)
        return replace(
            dataset,
            stated_count=count,
            has_one_layer=b'"Topology"' not in ends,
            crs_is_default=stated is None,
            stated_crs=stated,
        )

    def restore(
        self, left_out: list[str], id_columns: Collection[str]
    ) -> tuple[pa.Table, list[str]]:
        """Return GeoJSON's ids and columns of mixed types, and the fields that they replace."""
        if not self._is_geojson:
            return super().restore(left_out, id_columns)
        dataset, info = self.dataset, self.info
        return review.review(dataset.path, dataset.name, info.count, dict(info.fields), id_columns)

    def crs(self) -> str | None:
        """Return the layer's CRS, or None if the file names one that cannot be resolved."""
        stated = self.dataset.stated_crs
        if stated is None or stated_crs.names_wgs84(stated):
            return self.info.crs
        if self.info.crs and self.info.crs not in _DEFAULT_CRS:
            return self.info.crs
        # GDAL falls back to WGS 84 if it has not found the file's CRS, or cannot resolve its name.
        # PROJ would take a bare name for whichever CRS is spelt most like it.
        crs = resolved_crs(stated)
        return crs if re.search(r"[:\[]", crs) and is_known(crs) else None

    def excuses(self, warning: str) -> bool:
        """Whether the warning may be about a blank geometry, and the file has such a geometry."""
        return bool(gdal_warnings.OF_BLANK.search(warning)) and self._has_blank_geometry

    @property
    def open_options(self) -> dict[str, str]:
        """The option that makes GDAL's GeoJSON driver give dates and times as text."""
        return {"DATE_AS_STRING": "YES"} if self.info.driver == "GeoJSON" else {}

    @property
    def temporal_types(self) -> Collection[str]:
        """The field types to parse from text. In GeoJSON, dates and times of day are among them."""
        return temporal.TYPES if self.info.driver == "GeoJSON" else super().temporal_types

    @property
    def declares_columns(self) -> bool:
        """Whether the file is Esri JSON, the only one of these formats that lists its fields."""
        return self.info.driver == "ESRIJSON"

    @property
    def guesses_types(self) -> bool:
        """Whether the file is GeoJSON, whose columns GDAL types by their values."""
        return self._is_geojson

    @property
    def has_real_ids(self) -> bool:
        """Whether GDAL's feature ids are the file's own, which for GeoJSON they may not be."""
        return not self._is_geojson  # `restore` reads the ids, which GDAL may make up

    @property
    def reads_ahead(self) -> bool:
        """Whether the driver is GeoJSON's, which parses some features ahead."""
        return self.info.driver == "GeoJSON"

    @property
    def _is_geojson(self) -> bool:
        return self.info.driver in GEOJSON_DRIVERS

    @cached_property
    def _has_blank_geometry(self) -> bool:
        return review.has_blank_geometry(self.dataset.path)


def require_whole_last_line(path: Path, name: str) -> None:
    """Refuse a file with one feature to a line if its last line is not whole JSON.

    GDAL would pass over the broken line.
    """
    with path.open("rb") as file:
        last = b""
        for line in file:
            last = line.strip(b"\x1e\r\n \t") or last
    try:
        json.loads(last.decode("utf-8-sig", errors="replace") or "{}")
    except ValueError:
        raise DeliveryError(
            f"{name} is cut off, or its last line is not one feature.", Defect.CUT_OFF
        ) from None
