"""The interface by which a format keeps GDAL from losing any of a delivery without a word."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from spatial_assets.resources.formats.gdal.dataset import Dataset
from spatial_assets.resources.formats.gdal.gdal_layers import LayerInfo
from spatial_assets.resources.formats.gdal.layer_choice import LayerChoice


@dataclass
class Guard:
    """Watches over the reading of one layer. This base class takes GDAL at its word.

    The class methods run before GDAL has opened the file, on the guard that the file's suffix
    selects. The instance is made afterwards, from the guard of the driver that GDAL has picked.
    """

    dataset: Dataset
    choice: LayerChoice
    info: LayerInfo

    @classmethod
    def may_be_empty(cls, path: Path) -> bool:
        """Whether a file of no bytes is a layer of no features, rather than a failed upload."""
        return False

    @classmethod
    def prepare(cls, dataset: Dataset, files: list[Path], encoding: str | None) -> Dataset:
        """Refuse a dataset that is not whole, and return it with what GDAL must be told.

        Args:
            dataset: Links to the files, in a scratch folder. A link may be replaced by a copy.
            files: The delivered file and then its sidecars, which must not be changed.
            encoding: The text encoding that the user has given, if any.
        """
        return replace(dataset, decode_from=encoding)

    def review(self) -> None:
        """Raise a `DeliveryError` or a `ValueError` if GDAL would misread the layer."""

    def restore(
        self, left_out: list[str], id_columns: Collection[str]
    ) -> tuple[pa.Table, list[str]]:
        """Return the columns that must be read without GDAL, and the fields that they replace.

        Args:
            left_out: The columns that GDAL has said it leaves out.
            id_columns: The names of feature ids that the caller wants as columns.
        """
        return pa.table({}), []

    def crs(self) -> str | None:
        """Return the CRS that the layer declares."""
        return self.info.crs

    def mend_geometry(self, wkb: pa.Array) -> pa.Array:
        """Return a batch's geometry, with anything put right that GDAL has misread."""
        return wkb

    def excuses(self, warning: str) -> bool:
        """Whether this warning of GDAL's means no loss in this file."""
        return False

    @property
    def open_options(self) -> dict[str, str]:
        """GDAL's open options for streaming the layer, besides the dataset's own."""
        return {}

    @property
    def temporal_types(self) -> Collection[str]:
        """The field types that GDAL is to give as text, which we then parse exactly."""
        return ["OFTDateTime"]

    @property
    def declares_columns(self) -> bool:
        """Whether the file has a schema, so that even a layer of no rows has its columns."""
        return not self.dataset.untyped

    @property
    def guesses_types(self) -> bool:
        """Whether the columns' types come from their values."""
        return self.dataset.untyped

    @property
    def has_real_ids(self) -> bool:
        """Whether GDAL's feature ids are the file's own."""
        return True

    @property
    def reads_ahead(self) -> bool:
        """Whether GDAL may warn of a feature some rows before it gives that feature."""
        return False
