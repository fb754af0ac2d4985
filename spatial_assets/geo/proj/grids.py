"""Which datum grids PROJ may use: a project's pinned ones, or else whatever the machine has."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeAlias

from spatial_assets.geo.proj.pinned_transformer import PinnedTransformer

Pins: TypeAlias = Mapping[str, str]
"""Each grid's SHA-256, by its name."""


@dataclass(frozen=True, eq=False)
class Grids:
    """A project's pinned datum grids, ready for PROJ to use."""

    pins: Pins
    folder: str
    """The folder that holds these grids and no others."""
    transformers: dict[tuple[str, str], PinnedTransformer] = field(default_factory=dict)
    """The transformers that were made with these grids, by source and target CRS.

    They hold the grids open, so they are kept here and in no cache that would outlive this object.
    """


_NONE = Grids({}, "/dev/null")
# The grids belong to the context, because the CRS search tries hundreds of interpretations, and
# each must place points as the pass did.
_IN_USE: ContextVar[Grids | None] = ContextVar("grids", default=None)


def grids_in_use() -> Grids | None:
    """Return the grids that `using` has set, or None if PROJ may use whatever the machine has."""
    return _IN_USE.get()


@contextmanager
def using(grids: Grids | None) -> Iterator[None]:
    """Have transformations within the block use only these grids, or the machine's own if None.

    This holds for the current thread, and for work that it hands on with `copy_context`.
    """
    token = _IN_USE.set(grids)
    try:
        yield
    finally:
        _IN_USE.reset(token)


@contextmanager
def without_pinned_grids() -> Iterator[None]:
    """Have transformations within the block use no grids, if pinned grids are in use.

    If the machine's own grids are in use, they stay in use.
    """
    with using(_NONE if grids_in_use() else None):
        yield
