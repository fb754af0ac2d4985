"""Read `layers.yaml`, and say which key is wrong when one is."""

import difflib
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from spatial_assets.config.model import ProjectConfig
from spatial_assets.layers.registry import KINDS
from spatial_assets.layers.rules.registry import RULE_KINDS
from spatial_assets.layers.settings.fields import Model
from spatial_assets.layers.settings.yaml_files import read_yaml
from spatial_assets.resources.environment import filled_in
from spatial_assets.resources.errors import ConfigError

# No setting is nested deeper than this. Without a limit, a YAML anchor that holds itself would be
# expanded for ever.
MOST_DEPTH = 8
# How alike a mistyped key and a suggestion must be. Swapping two letters of a four-letter key
# scores 0.75, while unrelated keys reach 0.6, which is difflib's default.
LEAST_LIKENESS = 0.75


def _keys_of(model: type[Model]) -> set[str]:
    return {field.alias or name for name, field in model.model_fields.items()}


def _all_keys(model: type[Model]) -> set[str]:
    """Return the keys of this model and of every model that derives from it."""
    return _keys_of(model).union(*map(_all_keys, model.__subclasses__()))


def _model_in(annotation: object) -> type[Model] | None:
    """Return the first model that a type annotation mentions, at any depth, or None."""
    if isinstance(annotation, type) and issubclass(annotation, Model):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def _model_at(place: tuple[int | str, ...]) -> type[Model]:
    """Return the model whose keys belong at this location, as pydantic's errors give it."""
    model: type[Model] = ProjectConfig
    if place[:1] == ("layers",):
        model, place = KINDS[str(place[2])], place[3:]
    if place[:1] == ("rules",) and len(place) > 2:
        model, place = RULE_KINDS[str(place[2])], place[3:]
    for key in place:  # it also holds list positions and union tags, which are not fields
        if field := model.model_fields.get(str(key)):
            model = _model_in(field.annotation) or model
    return model


def _unknown_key(place: tuple[int | str, ...]) -> str:
    """Say what is wrong with a key: it belongs elsewhere, or is unknown and perhaps mistyped."""
    key = str(place[-1])
    if key in _all_keys(Model):
        if place[:1] == ("layers",) and key in _keys_of(KINDS[str(place[2])]):
            return "this key does not belong here, but among the layer's own keys"
        return "this key does not belong here"
    fitting = sorted(_keys_of(_model_at(place[:-1])))
    close = difflib.get_close_matches(key.lower(), fitting, 1, LEAST_LIKENESS)
    return f'unknown key; did you mean "{close[0]}"' if close else "unknown key"


def load_config(path: Path) -> ProjectConfig:
    """Read and validate a `layers.yaml`, with each `${NAME}` filled in from the environment.

    Raises:
        ConfigError: The file cannot be read, is not YAML, or has mistakes in its settings.
    """
    raw = read_yaml(path, "`spatial-assets init` writes one.")
    if not isinstance(raw, dict):
        raise ConfigError(f"{path.name} should have the key `layers`, with the layers below it.")
    try:
        return ProjectConfig.model_validate(_expanded(raw, (path.name,)))
    except ValidationError as error:
        mistakes = [f"{path.name}: {_sentence(each, raw)}." for each in error.errors()]
        raise ConfigError(*dict.fromkeys(mistakes)) from None


def _expanded(value: Any, where: tuple[str, ...]) -> Any:
    """Return the value with each `${NAME}` filled in, and without the settings left blank.

    Top-level keys that start with `x-` are dropped too. `where` is the file's name, followed by the
    keys that lead to the value.
    """
    if len(where) > MOST_DEPTH:
        raise ConfigError(f"{where[0]}: {'.'.join(where[1:4])} is nested too deeply.")
    # A default is checked as the key of a layer is.
    keys = ("layers", "", *where[2:]) if where[1:2] == ("defaults",) else where[1:]
    if keys == ("notify",) or (keys[:1], keys[2:]) == (("layers",), ("notify",)):
        return value  # filled in when a message is sent, so that a missing secret stops no run
    if (keys[:1], keys[2:]) == (("layers",), ("corrections",)):
        return value  # its values are data, in which a blank and a ${NAME} stand for themselves
    if isinstance(value, dict):
        # A blank layer or rule is a mistake to report, a blank column keeps its name, and a layer's
        # blank key turns a default off.
        keeps_blanks = keys[:1] == ("layers",) and keys[2:] in ((), ("columns",), ("rules",))
        return {
            key: _expanded(item, (*where, str(key)))
            for key, item in value.items()
            if (item is not None or keeps_blanks)
            and not (len(where) == 1 and str(key).startswith("x-"))
        }
    if isinstance(value, list):
        return [_expanded(item, (*where, str(number))) for number, item in enumerate(value)]
    try:
        return filled_in(value) if isinstance(value, str) else value
    except ConfigError as error:
        raise ConfigError(f"{where[0]}: {'.'.join(where[1:])}: {error}") from None


def _sentence(error: ErrorDetails, raw: dict[str, Any]) -> str:
    """Return one of pydantic's errors as "keys.that.lead.there: what is wrong"."""
    keys = [str(key) for key in error["loc"] if key != "[key]"]
    if keys[:1] == ["layers"] and keys[2:3] and keys[2] in KINDS:
        del keys[2]  # pydantic puts the layer's kind here, though it is no key of the file
    if keys[2:3] == ["rules"] and keys[4:5] and keys[4] in RULE_KINDS:
        del keys[4]  # and likewise the rule's kind
    if keys[2:3] == ["corrections"] and keys[3:4] in (["file"], ["entries"]):
        del keys[3]  # and which of its two forms `corrections` has
    if keys[2:3] == ["columns"] and keys[3:] and keys[3].isdigit():
        given = raw["layers"][keys[1]].get("columns")
        if isinstance(given, dict):  # the user wrote a mapping, so name the column, not its index
            keys[3] = str([*given][int(keys[3])])

    # A wrong value that the layer took from `defaults` is reported there.
    if keys[:1] == ["layers"] and keys[2:]:
        is_own = keys[2] in (raw["layers"].get(keys[1]) or ())
        if not is_own and keys[2] in (raw.get("defaults") or ()):
            keys[:2] = ["defaults"]

    problem = error["msg"].removeprefix("Value error, ")
    if error["type"] == "extra_forbidden":
        problem = _unknown_key(error["loc"])
    elif error["type"] == "no_kind" and isinstance(layer := raw["layers"].get(keys[1]), dict):
        problem += f", but has {', '.join(map(str, layer))}"
    elif error["type"] == "missing":
        problem = "this key is required"
    return ": ".join(filter(None, [".".join(keys), problem]))
