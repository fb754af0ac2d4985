"""Write and read the maps in a version's folder, or in a quarantine's."""

import base64
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from spatial_assets.maps.backdrop import Backdrop
from spatial_assets.maps.scenes import Scene
from spatial_assets.resources.storage.store import Store, storage_failures

MAPS, CHANGE_MAP = "map-*.svg", "changes.svg"
_BACKDROPS = "backdrops.json"
_FORMAT_1_MAP = "map.png"


@dataclass(frozen=True)
class Map:
    """A stored map: an SVG, or a PNG if it is of stored format 1."""

    content: bytes
    is_svg: bool = True

    @property
    def uri(self) -> str:
        """The map as a `data:` URI, for embedding in HTML or Markdown."""
        kind = "svg+xml" if self.is_svg else "png"
        return f"data:image/{kind};base64,{base64.b64encode(self.content).decode()}"


def write_maps(scene: Scene, folder: Path) -> None:
    """Write a scene's maps to `folder`, with its backdrops for the next version to draw on."""
    for number, svg in enumerate(scene.maps(), 1):
        (folder / MAPS.replace("*", str(number))).write_text(svg, encoding="utf-8")
    (folder / _BACKDROPS).write_bytes(TypeAdapter(list[Backdrop]).dump_json(scene.backdrops))


def write_change_map(scene: Scene, folder: Path) -> None:
    """Write the one map of a scene of changes to `folder`. With no changes there is none."""
    for svg in scene.maps():
        (folder / CHANGE_MAP).write_text(svg, encoding="utf-8")


def stored_change_map(store: Store, key: str) -> Map | None:
    """Return the map of changes that has this key in the archive, or None if it has been pruned."""
    with storage_failures(store.archive), suppress(FileNotFoundError):
        return Map((store.archive / key).read_bytes())
    return None


def stored_maps(store: Store, folder: str | None) -> list[Map]:
    """Return the maps in a folder of the archive, in order. With no folder there are none."""
    if folder is None:
        return []
    with storage_failures(store.archive):
        place = store.archive / folder
        names = [file.name for pattern in (MAPS, _FORMAT_1_MAP) for file in place.glob(pattern)]
        return [Map((place / name).read_bytes(), name != _FORMAT_1_MAP) for name in sorted(names)]


def stored_backdrops(store: Store, folder: str) -> list[Backdrop]:
    """Return the backdrops in a folder of the archive, or none if they are missing or damaged."""
    with suppress(FileNotFoundError, ValidationError):  # they can be drawn again
        return TypeAdapter(list[Backdrop]).validate_json(
            (store.archive / folder / _BACKDROPS).read_bytes()
        )
    return []
