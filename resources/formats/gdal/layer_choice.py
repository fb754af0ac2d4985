"""Which layer of a file to read, and which of its geometry columns."""

import re
from dataclasses import dataclass
from pathlib import Path

from spatial_assets.resources.errors import Defect, DeliveryError
from spatial_assets.resources.formats.core.features import choose_layer
from spatial_assets.resources.formats.core.file_names import suffix
from spatial_assets.resources.formats.gdal import gdal_layers

# GDAL gives any GPX file five layers. These two only repeat the vertices of routes and tracks.
_GPX_VERTICES = ("route_points", "track_points")
# QGIS keeps its styles and projects in tables, and ArcGIS its attachments.
_OWN_TABLES = re.compile(r"(?i)layer_styles|qgis_projects|.*__ATTACH")


@dataclass(frozen=True)
class LayerChoice:
    """The layer to read and its geometry column, each by its position."""

    layer: int
    geometry: int = 0
    names_geometry: bool = False
    """Whether `layer:` picked the column, so that any other is left out knowingly."""


def names(path: Path) -> list[str]:
    """Return the values that the setting `layer` can take for this file."""
    layers = _spatial_layers(path)
    if suffix(path) == ".gpx":
        layers = _with_features(path, layers)
    return [*_choices(path, layers)]


def choose(path: Path, wanted: str | None, where: str) -> LayerChoice:
    """Return the layer and geometry column to read, or refuse the file if that is unclear.

    `wanted` is a layer, `layer:column`, or one of a layer's several geometry columns. `where` is
    the file's name in messages.
    """
    layers = _spatial_layers(path)
    if suffix(path) == ".gpx" and wanted is None:
        # Only in GPX is the one filled layer safe to take, as each has columns that the others
        # lack. Elsewhere a table that emptied could be replaced by another, unnoticed.
        whole = {n: layer for n, layer in layers.items() if layer[0] not in _GPX_VERTICES}
        layers = _with_features(path, whole)

    folded = None if wanted is None else wanted.lower()
    if folded and all(name.lower() != folded for name, _ in layers.values()):
        picked = [
            LayerChoice(number, position, names_geometry=True)
            for number, (name, columns) in layers.items()
            for position, column in enumerate(columns)
            if folded == f"{name}:{column}".lower()
            or (len(columns) > 1 and folded == column.lower())
        ]
        if len(picked) == 1:
            return picked[0]

    named = {n: layer for n, layer in layers.items() if layer[0].lower() == folded}
    choices = _choices(path, named or layers)
    if len(choices) > 1 and len(named or layers) == 1 and (named or wanted is None):
        raise DeliveryError(
            f"{where} has several geometry columns: {', '.join(choices)}.",
            Defect.AMBIGUOUS,
            advice="Choose one with `layer:` in layers.yaml or --layer.",
        )
    return [*choices.values()][choose_layer([*choices], wanted, where)]


def table_options(path: Path) -> dict[str, str]:
    """Return GDAL's open options for reading tables, which it otherwise hides in SQLite."""
    return {"LIST_ALL_TABLES": "YES"} if suffix(path) in (".sqlite", ".db") else {}


def table_names(path: Path) -> list[str]:
    """Return the names of the layers with no geometry, except QGIS's and ArcGIS's own tables."""
    layers = gdal_layers.layers_of(path, table_options(path)).values()
    return [name for name, geometries in layers if not (geometries or _OWN_TABLES.fullmatch(name))]


def choose_table(path: Path, wanted: str | None, where: str) -> LayerChoice:
    """Return the layer to read as a table. It may have geometry, if it is named or is alone."""
    layers = gdal_layers.layers_of(path, table_options(path))
    numbers = {name: number for number, (name, _) in layers.items()}
    choices = table_names(path) if wanted is None else []
    choices = choices or [name for name in numbers if wanted or not _OWN_TABLES.fullmatch(name)]
    return LayerChoice(numbers[choices[choose_layer(choices, wanted, where)]], names_geometry=True)


def extra_geometry_error(where: str, table: str, column: str, others: list[str]) -> DeliveryError:
    """Return the error for a GeoPackage table with geometry in columns besides its own `column`."""
    return DeliveryError(
        f"{where} has several geometry columns: {', '.join([column, *others])}. A GeoPackage's "
        "table may have only one.",
        Defect.AMBIGUOUS,
        advice=f"To publish just the first column, set `layer: {table}:{column}`.",
    )


def _spatial_layers(path: Path) -> gdal_layers.Layers:
    return {number: layer for number, layer in gdal_layers.layers_of(path).items() if layer[1]}


def _with_features(path: Path, layers: gdal_layers.Layers) -> gdal_layers.Layers:
    """Return the layers that have features, or the first layer if all are empty."""
    filled = {n: layer for n, layer in layers.items() if gdal_layers.has_features(path, n)}
    return filled or dict([*layers.items()][:1])


def _choices(path: Path, layers: gdal_layers.Layers) -> dict[str, LayerChoice]:
    """Return the choices by name. A layer with several filled geometry columns has one for each."""
    choices: dict[str, LayerChoice] = {}
    for number, (name, columns) in layers.items():
        filled = gdal_layers.filled_geometries(path, number) if len(columns) > 1 else []
        if len(filled) > 1:
            choices |= {f"{name}:{columns[n]}": LayerChoice(number, n) for n in filled}
        else:
            choices[name] = LayerChoice(number, filled[0] if filled else 0)
    return choices
