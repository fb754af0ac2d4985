"""`defaults`: keys that every layer gets, if it takes them and has none of its own."""

from collections.abc import Mapping
from typing import Any

from spatial_assets.layers.registry import KINDS

OWN_KEYS = {*KINDS, "inputs", "renamed_from", "retired", "export_table", "corrections", "headers"}
"""The keys that only a layer itself can have. A default of `headers` would send one publisher's
token to all the others."""
DEFAULT_KEYS = {key for kind in KINDS.values() for key in kind.model_fields} - OWN_KEYS


def with_defaults(layer: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Return a layer's keys with the defaults that it takes, and without the keys left blank.

    So a blank key turns a default off.

    >>> with_defaults({"measure": "a", "near": None}, {"near": "Leeds", "xy": "E, N", "key": "id"})
    {'key': 'id', 'measure': 'a'}
    """
    kind = next((model for key, model in KINDS.items() if layer.get(key) is not None), None)
    everything = {**defaults, **layer}
    taken = {key: value for key, value in defaults.items() if kind and kind.takes(key, everything)}
    return {key: value for key, value in {**taken, **layer}.items() if value is not None}
