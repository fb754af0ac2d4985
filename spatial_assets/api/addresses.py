"""A delivery that is named by its address, outside any project."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import ValidationError

from spatial_assets.layers.source import SourceLayer
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.sources.base import Source


def source_at(
    address: str,
    layer: str | None,
    service: str | None,
    headers: Mapping[str, str] | None,
    geometry: str | None = None,
) -> Source:
    """Return the source at an address, read as it would be for a layer in `layers.yaml`.

    A relative path starts from the current folder. An argument that cannot be used raises a
    `ConfigError`.
    """
    given = {"source": address, "layer": layer, "service": service, "headers": headers or {}}
    try:
        return SourceLayer.model_validate(given | {"geometry": geometry}).open_source(Path.cwd())
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"{key}: " for key in first["loc"][:1])
        raise ConfigError(f"{where}{first['msg'].removeprefix('Value error, ')}.") from None
