"""The table that a layer asks to be exported to, and the ledger's name for it."""

from dataclasses import dataclass
from typing import Self
from urllib.parse import unquote

from spatial_assets.resources.ledger import TABLE_TARGET


@dataclass(frozen=True)
class Destination:
    """The table that a layer is exported to, as its settings name it, and how it is shaped."""

    layer: str
    schema: str | None = None
    """The table's schema. None means the first schema of the search path."""
    table: str | None = None
    """The table's name. None means the layer's name."""
    is_multi: bool = False
    """Whether single geometries become multi-geometries, even in a version that has no multis."""
    key: tuple[str, ...] = ()

    @property
    def target(self) -> str:
        """The name by which the ledger knows this table.

        >>> Destination("roads").target, Destination("roads", "Open data").target
        ('postgis', 'postgis:Open data.roads')
        """
        if not (self.schema or self.table):
            return TABLE_TARGET
        names = filter(None, [self.schema, self.table or self.layer])
        escaped = (name.replace("%", "%25").replace(".", "%2E") for name in names)
        return f"{TABLE_TARGET}:{'.'.join(escaped)}"

    @classmethod
    def from_target(cls, layer: str, target: str) -> Self | None:
        """Return the destination that a target in the ledger names, or None if it is no table."""
        kind, _, place = target.partition(":")
        if kind != TABLE_TARGET:
            return None
        schema, _, table = place.rpartition(".")
        return cls(layer, unquote(schema) or None, unquote(table) or None)
