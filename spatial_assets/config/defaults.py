"""`defaults`: keys that every layer gets, if it takes them and has none of its own."""

from collections.abc import Mapping
from typing import Any

from spatial_assets.layers.registry import KINDS
from spatial_assets.layers.settings.fields import as_list
from spatial_assets.layers.tables import fits_a_table, is_declared_table

OWN_KEYS = {
    *KINDS, "inputs", "geometry", "renamed_from", "retired", "export_table", "corrections",
    "headers",
}  # fmt: skip
"""The keys that only a layer itself can have. A default of `headers` would send one publisher's
token to all the others."""
DEFAULT_KEYS = {key for kind in KINDS.values() for key in kind.model_fields} - OWN_KEYS


def with_defaults(layer: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Return a layer's keys with the defaults that it takes, and without the keys left blank.

    So a blank key turns a default off. A table takes only the `exports` that can hold it.

    >>> with_defaults({"measure": "a", "near": None}, {"near": "Leeds", "xy": "E, N", "key": "id"})
    {'key': 'id', 'measure': 'a'}
    """
    kind = next((model for key, model in KINDS.items() if layer.get(key) is not None), None)
    everything = {**defaults, **layer}
    taken = {key: value for key, value in defaults.items() if kind and kind.takes(key, everything)}
    if is_declared_table(layer) and isinstance(exports := as_list(taken.get("exports")), list):
        taken["exports"] = [name for name in exports if fits_a_table(str(name))]
    return {key: value for key, value in {**taken, **layer}.items() if value is not None}
