"""Refuse GML that is cut off or mixes CRSs, and keep its geometries and numbers."""

import re
from dataclasses import replace
from pathlib import Path

from spatial_assets.resources.errors import DeliveryError
from spatial_assets.resources.formats.core.file_names import suffix
from spatial_assets.resources.formats.core.searching import matches
from spatial_assets.resources.formats.gdal import documents, gdal_layers
from spatial_assets.resources.formats.gdal.dataset import Dataset, failures
from spatial_assets.resources.formats.gdal.guard import Guard
from spatial_assets.resources.formats.gml import review

# A schema may import GML's own schema by URL, which GDAL knows without fetching it. But GDAL would
# read a schema that is included, or that is named by a path.
_INCLUDE = re.compile(rb"<(?:\w+:)?include\b|schemaLocation\s*=\s*[\"'](?!https?://)")


class GmlGuard(Guard):
    """The guard for GML and JML.

    `review.py` looks through the features for what GDAL would lose.
    """

    @classmethod
    def prepare(cls, dataset: Dataset, files: list[Path], encoding: str | None) -> Dataset:
        """Refuse a file that is not whole, and expose all its geometries if it has no schema.

        A schema that would make GDAL read other files is not used.
        """
        path, schema = dataset.path, dataset.path.with_suffix(".xsd")
        if schema.exists() and _INCLUDE.search(schema.read_bytes()):
            schema.unlink()
        documents.require_whole_xml(dataset, files[0], encoding)

        with failures(dataset):
            gdal_layers.layers_of(path)  # leaves a .gfs if it has no schema to go by
            is_guessed = path.with_suffix(".gfs").exists()
            repeated = review.expose_geometries(path) if is_guessed else {}
        untyped = suffix(path) != ".jml" and not schema.exists()
        return replace(dataset, untyped=untyped, repeated_geometries=repeated)

    def review(self) -> None:
        """Refuse mixed CRSs, numbers that break the schema, and a repeated geometry property."""
        dataset, info = self.dataset, self.info
        require_one_crs(dataset.path, dataset.name)
        review.require_declared_numbers(dataset.path, info.fields)
        if not info.geometries:
            return
        column = info.geometries[self.choice.geometry]
        if twice := dataset.repeated_geometries.get((info.name, column)):
            raise ValueError(
                f'a feature has several geometries in "{twice}", and a row can hold only one'
            )

    @property
    def reads_ahead(self) -> bool:
        """True, since GDAL parses GML some features ahead."""
        return True


def require_one_crs(gml: Path, name: str) -> None:
    """Refuse GML whose geometries name several CRSs.

    GDAL gives a layer one CRS, whatever each geometry says.
    """
    # This first search counts bounding boxes too, but is five times as quick as the next.
    if len(matches(gml, rb"srsName=[\"']([^\"']{1,100})[\"']")) < 2:
        return
    stated = matches(
        gml, rb"<(?:\w+:)?(?!Envelope|Box)\w+\s[^<>]*?srsName=[\"']([^\"']{1,100})[\"']"
    )
    if len({re.split(rb"\W", crs)[-1] for crs in stated}) > 1:  # one code has several spellings
        listed = ", ".join(crs.decode(errors="replace") for crs in stated[:3])
        raise DeliveryError(f"{name} has features in several CRSs: {listed}.")
