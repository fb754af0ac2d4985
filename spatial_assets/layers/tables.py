"""What cannot be asked of a table, which is a layer with no geometry.

A table takes the same path as any other layer, with a null geometry in each row.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from spatial_assets.layers.rules.base import Rule
from spatial_assets.resources.exports.registry import EXPORTS

SPATIAL_KEYS = (
    "crs", "xy", "override", "long_edges", "extent", "near", "invalid", "export_crs",
    "export_multi", "order",
)  # fmt: skip


def is_declared_table(settings: Mapping[str, Any]) -> bool:
    """Whether a layer's settings, as they were typed, have `geometry: none`."""
    return settings.get("geometry") is not None


def fits_a_table(export: str) -> bool:
    """Whether this entry of `exports` can hold a table. An unknown name is another error."""
    return export not in EXPORTS or EXPORTS[export].takes_tables


def spatial_requests(
    keys: set[str], exports: tuple[str, ...], rules: Mapping[str, Rule]
) -> Iterator[str]:
    """Yield words for each of a layer's keys, exports and rules that needs a geometry.

    >>> [*spatial_requests({"key", "near"}, ("csv", "fgb"), {})]
    ['`near`', 'the export to fgb']
    """
    yield from (f"`{key}`" for key in SPATIAL_KEYS if key in keys)
    yield from (f"the export to {name}" for name in exports if not fits_a_table(name))
    yield from (f"the rule {name}" for name, rule in rules.items() if rule.needs_geometry)


def table_as_input(name: str) -> str:
    """Return the clause that refuses a table as the input of a layer that needs geometry."""
    return f'"{name}" is a table, and has no geometry. To join it by a column, use `sql`'
