"""The store's static STAC catalog: `catalog.json`, and an item for each published layer."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import shapely

from spatial_assets.checks.core.columns import Column
from spatial_assets.geo.geometry.extent import Extent
from spatial_assets.geo.proj.interpretation import WGS84, horizontal, is_custom, label
from spatial_assets.resources.credit import Credit
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.storage.store import (
    CATALOG,
    Confirm,
    Store,
    item_of,
    shown,
    storage_failures,
)

Json = dict[str, Any]

OURS = "spatial_assets"
_MAKER = {"stac_version": "1.1.0", f"{OURS}:generated": True}
_EXTENSION = "https://stac-extensions.github.io/{}/schema.json"
_SHA256_MULTIHASH = "1220"


@dataclass(frozen=True)
class Edition:
    """A version as the catalog describes it, with whether it may be used."""

    layer: str
    version: str
    created_at: datetime
    features: int
    extent: Extent | None
    columns: Sequence[Column] | None
    """The version's columns, or None for a tile set."""
    geometry_types: Sequence[str] | None
    """The types of geometry that occur, or None for a table."""
    delivered_crs: str | None
    inputs: Mapping[str, str]
    credit: Credit
    warning: str | None
    """Why the version must not be used, or None if it may be."""

    def line(self, crs: str) -> str:
        """Return the main facts of the STAC item as one line, for a PostGIS table's comment."""
        caution = f"DO NOT USE. {self.warning} " if self.warning else ""
        extent = [round(side, 6) for side in self.extent] if self.extent else None
        place = (
            f"crs: {label(crs)}; features: {self.features}; extent in degrees: {json.dumps(extent)}"
        )
        return (
            f"{caution}layer: {self.layer}; version: {self.version}; "
            f"deprecated: {json.dumps(bool(self.warning))}; "
            f"made: {self.created_at:%Y-%m-%dT%H:%MZ}; "
            + (f"rows: {self.features}" if self.geometry_types is None else place)
            + "".join(f"; {name}: {text}" for name, text in self.credit.texts.items())
        )


@dataclass(frozen=True)
class StacAsset:
    """One published file, as an asset of its layer's STAC item. It is not a Dagster asset."""

    file: str
    media_type: str
    edition: Edition
    """The version that the file holds. It is not the item's if the file has yet to be rewritten."""
    crs: str
    checksum: str
    size: int
    renamed: Mapping[str, str]
    notes: Sequence[str]


def item(edition: Edition, description: str | None, assets: Iterable[StacAsset]) -> Json:
    """Return a layer's STAC item, with its published files as the assets."""
    extensions = ["version/v1.2.0", "projection/v2.0.0", "file/v2.1.0"]
    properties = {
        "datetime": f"{edition.created_at:%Y-%m-%dT%H:%M:%SZ}",
        "title": edition.layer,
        "description": description,
        **_version_fields(edition),
        "license": edition.credit.spdx,
        "providers": [
            {"name": each, "roles": ["licensor"]} for each in edition.credit.attributions
        ],
        **{f"{OURS}:{name}": text for name, text in edition.credit.texts.items()},
        f"{OURS}:delivered_crs": edition.delivered_crs,
        f"{OURS}:inputs": edition.inputs,
    }

    if edition.columns is not None:
        extensions.append("table/v1.2.0")
        columns = [{"name": column.name, "type": column.type} for column in edition.columns]
        properties |= {"table:columns": columns, "table:row_count": edition.features}
        if (types := edition.geometry_types) is not None:
            columns.append({"name": "geometry", "type": ", ".join(types) or "geometry"})
            properties |= {**_projection(WGS84), "table:primary_geometry": "geometry"}

    return {
        "type": "Feature",
        **_MAKER,
        "stac_extensions": [*map(_EXTENSION.format, extensions)],
        "id": edition.layer,
        **_footprint(edition.extent),
        "properties": _filled(properties),
        "assets": {each.file.partition(".")[2]: _asset(each) for each in assets},
        "links": [_link(relation, CATALOG, "application/json") for relation in ("root", "parent")],
    }


def _filled(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value not in (None, "", {}, [])}


def _version_fields(edition: Edition) -> Json:
    return {
        "version": edition.version,
        "deprecated": bool(edition.warning),
        f"{OURS}:warning": edition.warning,
    }


def _projection(crs: str) -> Json:
    if is_custom(label(crs)):
        return {"proj:wkt2": horizontal(crs).to_wkt()}
    return {"proj:code": label(crs)}


def _footprint(extent: Extent | None) -> Json:
    if extent is None:
        return {"geometry": None}
    boxes = shapely.box(*extent.as_bounds())
    outline = boxes[0] if len(boxes) == 1 else shapely.multipolygons(boxes)
    return {"geometry": json.loads(shapely.to_geojson(outline)), "bbox": [*extent]}


def _asset(asset: StacAsset) -> Json:
    fields = {
        "href": f"./{asset.file}",
        "type": asset.media_type,
        "roles": ["data"],
        "description": " ".join(asset.notes),
        **_version_fields(asset.edition),
        **({} if asset.edition.geometry_types is None else _projection(asset.crs)),
        "file:checksum": _SHA256_MULTIHASH + asset.checksum,
        "file:size": asset.size,
        f"{OURS}:renamed_columns": asset.renamed,
    }
    return _filled(fields)


def _link(relation: str, file: str, media_type: str) -> Json:
    return {"rel": relation, "href": f"./{file}", "type": media_type}


def write_catalog(
    store: Store,
    items: Mapping[str, Json],
    layers: Sequence[str],
    known: Collection[str],
    confirm: Confirm,
) -> None:
    """Write these items, and then `catalog.json`, which links each of `layers` that has an item.

    An item of a layer that is not `known` to the ledger is another project's, and stays listed.
    """
    with storage_failures(store.published):
        for layer, content in items.items():
            _write(store, item_of(layer), content, confirm)

        others = _listed_items(store).difference(map(item_of, known))
        files = sorted(others.union(map(item_of, layers)))
        present = [file for file, stamp in zip(files, store.stamps(files), strict=True) if stamp]
        catalog = {
            "type": "Catalog",
            **_MAKER,
            "id": "spatial-assets",
            "description": "The published layers. One that is deprecated must not be used.",
            "links": [
                _link("root", CATALOG, "application/json"),
                *(_link("item", file, "application/geo+json") for file in present),
            ],
        }
        _write(store, CATALOG, catalog, confirm)


def _listed_items(store: Store) -> set[str]:
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):  # it is absent or not ours
        links = json.loads((store.published / CATALOG).read_bytes())["links"]
        return {link["href"].removeprefix("./") for link in links if link["rel"] == "item"}
    return set()


def _write(store: Store, file: str, content: Json, confirm: Confirm) -> None:
    """Write a catalog file if its text has changed. Refuse to replace a file that is not ours."""
    place, text = store.published / file, json.dumps(content, indent=2, ensure_ascii=False) + "\n"
    before = place.read_bytes() if place.exists() else b""
    if before and f'"{OURS}:generated"'.encode() not in before:
        raise ConfigError(
            f"{shown(place)} was not written by spatial-assets, so it is left alone, and readers "
            "of the store cannot be told of a recall. Move it away."
        )
    if before != text.encode():
        store.publish_text(text, file, confirm)
