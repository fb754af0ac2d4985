"""The `columns` setting of a source layer, which chooses, renames and types its columns."""

from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from spatial_assets.layers.settings.fields import Model, as_list
from spatial_assets.resources.formats.core.conversion import COMMA, EPOCH_MS, POINT, TYPES
from spatial_assets.resources.formats.core.features import GEOMETRY
from spatial_assets.resources.formats.core.selection import ColumnChoice, computed_name
from spatial_assets.resources.sql.conditions import require_one_condition

if TYPE_CHECKING:
    TypeName = str
else:
    TypeName = Literal[*TYPES]

_ALSO_CALLED = {
    **dict.fromkeys(("string", "str"), "text"),
    **dict.fromkeys(("int", "bigint"), "integer"),
    **dict.fromkeys(("float", "double", "real"), "number"),
    "bool": "boolean",
    "datetime": "timestamp",
}


def _type_name(value: object) -> object:
    return _ALSO_CALLED.get(value.lower(), value.lower()) if isinstance(value, str) else value


class ColumnSetting(Model):
    """One entry of `columns`: a column to publish."""

    model_config = ConfigDict(populate_by_name=True)

    name: str = Field(min_length=1)
    source: str | None = Field(default=None, alias="from")
    """The column's name in the delivery, which is written `from`. By default it is `name`."""
    type: Annotated[TypeName, BeforeValidator(_type_name)] | None = None
    format: str | None = None
    """How the delivery writes the values: a pattern for `strptime`, or an example of a number."""
    sql: Annotated[str, Field(min_length=1), AfterValidator(require_one_condition)] | None = None
    """An expression that computes the column from a row's delivered columns."""

    @model_validator(mode="after")
    def _can_be_published(self) -> Self:
        if self.name.lower() == GEOMETRY:
            raise ValueError("the geometry is always published, so leave it out here")
        if self.sql and self.source:
            raise ValueError("give `from` or `sql`, and not both")
        if self.format is None:
            return self
        if self.type in ("integer", "number"):
            if self.format not in (POINT, COMMA):
                raise ValueError(f'the `format` of a number is "{POINT}" or "{COMMA}"')
        elif self.type not in ("date", "timestamp", "timestamptz"):
            raise ValueError("`format` needs a `type` that is a number, a date or a time")
        elif self.format == EPOCH_MS:
            return self
        elif not any(year in self.format for year in ("%Y", "%y")):
            raise ValueError('write the `format` of a date like "%d/%m/%Y", or as epoch_ms')
        elif ("%z" in self.format) != (self.type == "timestamptz") and self.type != "date":
            raise ValueError("a `format` has %z if the `type` is timestamptz, and only then")
        return self

    @property
    def choice(self) -> ColumnChoice:
        """This setting as the `ColumnChoice` that a `Selection` of columns takes."""
        source = computed_name(self.name) if self.sql else self.source or self.name
        return ColumnChoice(self.name, source, self.type, self.format)


def _in_order(value: object) -> object:
    """Return `columns` as a list of entries, whether it was typed as a mapping, a list or text.

    The order of the columns shapes the layer, and the order of a mapping's keys is never hashed.
    """
    if isinstance(value, dict):
        return [_entry(name, each) for name, each in value.items()]
    listed = as_list(value)
    if not isinstance(listed, list | tuple):
        return value
    return [_entry_of_list(each) for each in listed]


def _entry_of_list(item: object) -> object:
    """Return an item of a list as an entry. It may be a name, or one line of the mapping form."""
    if isinstance(item, str):
        return {"name": item}
    if isinstance(item, dict) and len(item) == 1 and "name" not in item:
        return _entry(*next(iter(item.items())))
    return item


def _entry(name: object, value: object) -> dict[object, object]:
    return {**(value if isinstance(value, dict) else {"from": value}), "name": name}


def _distinct(columns: tuple[ColumnSetting, ...]) -> tuple[ColumnSetting, ...]:
    names = [column.name.lower() for column in columns]
    if twice := [column.name for column in columns if names.count(column.name.lower()) > 1]:
        raise ValueError(f'"{twice[-1]}" is given twice, or differs from another only in case')
    return columns


Columns = Annotated[
    tuple[ColumnSetting, ...], BeforeValidator(_in_order), AfterValidator(_distinct)
]
