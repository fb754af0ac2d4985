"""The JSON Schema of `layers.yaml`, worked out from the models.

Pydantic's own schema describes values once they are parsed. This one describes what may be typed:
the loader reads every scalar as text, fills in `${NAME}`, and drops what is left blank.
"""

import json
from collections.abc import Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BeforeValidator
from pydantic.fields import FieldInfo

from spatial_assets.config.defaults import DEFAULT_KEYS
from spatial_assets.config.model import ProjectConfig
from spatial_assets.layers.registry import KINDS
from spatial_assets.layers.settings.fields import Model, SourceAddress

Schema = dict[str, Any]

_BLANK: Schema = {"type": "null"}
_TEXT: Schema = {"type": "string"}
_SCALAR: Schema = {"type": ["string", "number", "boolean"]}
_VARIABLE: Schema = {"type": "string", "pattern": r"\$\{\w+\}"}
_NUMERAL: Schema = {"type": "string", "pattern": r"^\s*[-+]?([\d._]+([eE][-+]?\d+)?|[iI]nf\w*)\s*$"}
_TRUTHS = ("true", "false", "yes", "no", "on", "off", "t", "f", "y", "n")
_SPELLINGS = [spelt(word) for word in _TRUTHS for spelt in (str, str.title, str.upper)]
_TRUTH: Schema = {"type": "string", "pattern": f"^([01]|{'|'.join(dict.fromkeys(_SPELLINGS))})$"}
_BIT: Schema = {"type": "integer", "minimum": 0, "maximum": 1}
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
# The validator that takes `{python: "module:function"}`. It turns that mapping into text, so the
# field's type does not show that a mapping is allowed.
_TAKES_FUNCTION = get_args(SourceAddress)[-1]
_FUNCTION: Schema = {
    "type": "object",
    "properties": {"python": _TEXT},
    "required": ["python"],
    "additionalProperties": False,
}


def config_schema() -> Schema:
    """Return the JSON Schema (draft 7) of `layers.yaml`."""
    project = _mapping(ProjectConfig)
    keys = {k: v for kind in KINDS.values() for k, v in _mapping(kind)["properties"].items()}
    defaults = {key: keys[key] for key in sorted(DEFAULT_KEYS)}
    closed = {"type": "object", "properties": defaults, "additionalProperties": False}
    project["properties"]["defaults"] = _any_of([closed, _BLANK])
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "layers.yaml of spatial-assets",
        **project,
        "patternProperties": {"^x-": {}},
    }


def schema_text() -> str:
    """Return the JSON Schema of `layers.yaml` as the text of a file."""
    return json.dumps(config_schema(), indent=2) + "\n"


def _mapping(model: type[Model], *, without: str | None = None) -> Schema:
    """Return the schema of a model's keys. The key that `without` names is not required."""
    properties, required = {}, []
    for name, field in model.model_fields.items():
        key, forms = field.alias or name, _forms(field.annotation, field.metadata)
        if field.is_required() and key != without:
            required.append(key)
        else:
            forms.append(_BLANK)
        properties[key] = _any_of(forms)
        if field.description:
            properties[key] = properties[key] | {"description": field.description}
        if model.model_config.get("populate_by_name"):
            properties[name] = properties[key]
    closed = {"type": "object", "properties": properties, "additionalProperties": False}
    return closed | ({"required": required} if required else {})


def _forms(annotation: Any, metadata: Sequence[Any] = ()) -> list[Schema]:
    """Return a schema for each way in which a value of this type may be written."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _forms(arguments[0], [*arguments[1:], *metadata])
    if origin in (Union, UnionType):
        return [
            form for each in arguments if each is not NoneType for form in _forms(each, metadata)
        ]

    rules = [
        rule
        for each in metadata
        for rule in (each.metadata if isinstance(each, FieldInfo) else [each])
    ]
    is_parsed = any(isinstance(rule, BeforeValidator) for rule in rules)

    if origin is Literal:
        return [{"enum": [*arguments]}, _TEXT if is_parsed else _VARIABLE]
    if origin is dict:
        return [_keyed(_forms(arguments[1]))]
    if origin in (tuple, list):
        return _lists(arguments[0], is_parsed=is_parsed)
    if isinstance(annotation, type) and issubclass(annotation, Model):
        return [_mapping(annotation), *([_SCALAR] if is_parsed else [])]
    if isinstance(annotation, type) and issubclass(annotation, tuple):
        members = [*annotation.__annotations__.values()]
        size = {"minItems": len(members), "maxItems": len(members)}
        items = _any_of([form for member in members for form in _forms(member)])
        return [{"type": "array", "items": items, **size}, _TEXT]
    if annotation is bool:
        return [{"type": "boolean"}, _BIT, _TRUTH, _VARIABLE]
    if annotation in (int, float):
        number = {"type": "integer" if annotation is int else "number"} | {
            keyword: getattr(rule, name)
            for rule in rules
            for name, keyword in _BOUNDS.items()
            if hasattr(rule, name)
        }
        return [number, _TEXT] if is_parsed else [number, _NUMERAL, _VARIABLE]
    return [_SCALAR, _FUNCTION] if _TAKES_FUNCTION in rules else [_SCALAR]


def _lists(item: Any, *, is_parsed: bool) -> list[Schema]:
    """Return a schema for each way in which a list of `item` may be written.

    A list that has a parser also takes text with commas. If its items have names, it takes a
    mapping by those names too.
    """
    if not is_parsed:
        return [{"type": "array", "items": _any_of(_forms(item))}]
    if isinstance(item, type) and issubclass(item, Model) and "name" in item.model_fields:
        listed = {"type": "array", "items": _any_of([_mapping(item), _SCALAR])}
        return [listed, _keyed([_mapping(item, without="name"), _SCALAR]), _SCALAR]
    return [{"type": "array", "items": _any_of(_forms(item))}, _SCALAR]


def _keyed(forms: list[Schema]) -> Schema:
    """Return the schema of a mapping with any keys, whose values are blank or fit `forms`."""
    return {"type": "object", "additionalProperties": _any_of([*forms, _BLANK])}


def _any_of(forms: list[Schema]) -> Schema:
    distinct = [form for number, form in enumerate(forms) if form not in forms[:number]]
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}
