"""The model of a correction, in layers.yaml or in a file of its own."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Self

import shapely
from pydantic import (
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from spatial_assets.layers.settings.fields import Address, Crs, Model, Words
from spatial_assets.layers.settings.yaml_files import read_yaml
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.formats.core.features import GEOMETRY, folded


def _as_text(value: object) -> object:
    """Return a number or a boolean as text, as YAML would, for a configuration built in code."""
    return str(value) if isinstance(value, int | float) else value


def _as_key(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


Text = Annotated[str, BeforeValidator(_as_text)]


class RowCorrection(Model):
    """One entry of `corrections`."""

    key: Annotated[tuple[Text, ...], BeforeValidator(_as_key)]
    """The row's value in each column of the layer's `key`."""
    set: dict[str, Text | None] = Field(default_factory=dict)
    """New values by published column. `geometry` takes WKT, and None blanks a value."""
    crs: Crs | None = None
    """The CRS of that WKT."""
    drop: bool = False
    excuse: Words = ()
    why: Annotated[Text, Field(min_length=1)]

    @model_validator(mode="after")
    def _does_something_sound(self) -> Self:
        if self.drop == bool(self.set or self.excuse):
            raise ValueError("give either `drop: true`, or `set` or `excuse`")
        wkt = self.set.get(GEOMETRY)
        if wkt is not None and shapely.from_wkt(wkt, on_invalid="ignore") is None:
            raise ValueError(
                'set.geometry: give WKT, such as "POINT (430012 433020)". It needs quotes if it '
                "has a comma, and its CRS goes in `crs`"
            )
        if self.crs and wkt is None:
            raise ValueError("`crs` is the CRS of `set.geometry`, which is not given")
        return self


Corrections = Annotated[
    Annotated[tuple[RowCorrection, ...], Tag("entries")] | Annotated[Address, Tag("file")],
    Discriminator(lambda value: "file" if isinstance(value, str) else "entries"),
]
_ENTRIES = TypeAdapter(tuple[RowCorrection, ...])


def read_corrections(path: Path) -> tuple[RowCorrection, ...]:
    """Return the corrections in a YAML file, or raise `ConfigError` if it has a mistake."""
    try:
        return _ENTRIES.validate_python(read_yaml(path))
    except ValidationError as error:
        mistakes = []
        for each in error.errors():
            if not each["loc"]:
                # An empty file is refused too, since it may be a save that has not finished.
                raise ConfigError(
                    f"{path.name} should be a list of corrections. If there are none, write []."
                ) from None
            number, *keys = each["loc"]
            problem = {"missing": "this key is required", "extra_forbidden": "unknown key"}.get(
                each["type"], each["msg"].removeprefix("Value error, ")
            )
            place = [f"{path.name}, entry {int(number) + 1}", *map(str, keys), f"{problem}."]
            mistakes.append(": ".join(place))
        raise ConfigError(*mistakes) from None


def require_fitting(
    corrections: Sequence[RowCorrection], key: Sequence[str], rules: Sequence[str]
) -> None:
    """Raise a `ValueError` for a correction that does not suit a layer's `key` or its rules."""
    if corrections and not key:
        raise ValueError(
            "`corrections` finds its rows by the layer's `key`, so give the layer a `key`"
        )
    if corrections and "corrections" in rules:
        raise ValueError('the check of `corrections` has the name of the rule "corrections"')
    seen = set()
    for each in corrections:
        which = f"the correction of {', '.join(each.key)}"
        if len(each.key) != len(key):
            raise ValueError(f"{which} needs one value for each column of `key`: {', '.join(key)}")
        if each.key in seen:
            raise ValueError(f"{which} is given twice. One entry can have both `set` and `excuse`")
        seen.add(each.key)
        for rule in (rule for rule in each.excuse if rule not in rules):
            raise ValueError(f'{which} excuses it from "{rule}", which is not among the `rules`')
        if len({*map(folded, each.set)}) < len(each.set):
            raise ValueError(f"{which} sets one column twice")
