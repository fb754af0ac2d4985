"""The stream of features that every reader gives, and every writer takes."""

import unicodedata
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING

import pyarrow as pa

from spatial_assets.checks.core.numbering import Numbering
from spatial_assets.checks.core.parts import Part
from spatial_assets.geo.geometry.wkb import MOST_NESTING
from spatial_assets.geo.proj.interpretation import horizontal
from spatial_assets.resources.errors import Defect, DeliveryError

if TYPE_CHECKING:
    from spatial_assets.resources.formats.core.selection import Selection

GEOMETRY = "geometry"
GEOMETRY_FIELD = pa.field(GEOMETRY, pa.binary())


@dataclass(frozen=True)
class ReadOptions:
    layer: str | None = None
    encoding: str | None = None
    projected: bool = False
    """Whether a projected CRS was promised, which tells a table's eastings from its longitudes."""
    xy: tuple[str, ...] | None = None
    """The headings of a table's coordinates."""
    text_columns: Collection[str] = ()
    """Where types are inferred, these stay text whatever their values look like."""
    all_parts: bool = False
    """Whether all the datasets in a folder or an archive are parts of one."""
    id_columns: Collection[str] = ()
    """Feature ids of these names are a column, even where they only number the rows."""

    @classmethod
    def of(
        cls, layer: str | None, encoding: str | None, crs: str | None, xy: tuple[str, ...] | None
    ) -> "ReadOptions":
        return cls(layer, encoding, crs is not None and horizontal(crs).is_projected, xy)


class DecimalStyle(Enum):
    """How the decimals of a number are marked, in a column that was left as text."""

    POINT = auto()
    COMMA = auto()
    CELLS = auto()
    """A workbook's numbers have a point, and its text cells whatever was typed."""


@dataclass
class Features:
    attributes: pa.Schema
    batches: Iterator[pa.RecordBatch]
    """The attributes, then WKB in a last column."""
    crs: str | None
    assumed: bool = False
    """Whether `crs` is only the format's default."""
    declared: int | None = None
    """How many features the file says it holds."""
    notes: list[str] = field(default_factory=list)
    measures: dict[str, float] = field(default_factory=dict)
    """Counted by their maker for a check. Complete, like `notes`, once every batch is read."""
    edges: str | None = None
    """Unless they are straight in `crs`: "spherical", or "geodesic" on the ellipsoid."""
    unreadable: dict[int, str] = field(default_factory=dict)
    """By position, why a row has no geometry although it tried to give one."""
    datum_name: str | None = None
    """What a table's headings or cells say of its datum."""
    declares_columns: bool = True
    text_columns: list[str] = field(default_factory=list)
    """Those of `ReadOptions.text_columns` whose values alone would not have shown it."""
    marks: DecimalStyle = DecimalStyle.POINT
    parts: list[Part] = field(default_factory=list)
    """Complete once every batch is read."""
    disagreements: dict[str, str] = field(default_factory=dict)
    """By column, how the parts differ in it."""
    numbering: Numbering = field(default_factory=Numbering)
    are_valid: bool = False
    """Whether its geometries are, to the byte, those of published versions."""
    selection: "Selection | None" = None
    """Applied in the gate, whose evidence may lie in a column that is not published."""

    @property
    def published(self) -> pa.Schema:
        return self.selection.schema if self.selection else self.attributes


def folded(name: str) -> str:
    """Publishers change the case of a column's name when they change their format."""
    return unicodedata.normalize("NFC", name).strip().casefold()


class AnyCase(frozenset[str]):
    """Names, which match in any case.

    >>> "ZIP" in AnyCase(["Zip"])
    True
    """

    def __contains__(self, name: object) -> bool:
        return any(folded(str(name)) == folded(each) for each in self)


def free_name(name: str, taken: Collection[str]) -> str:
    """A name that differs from the others in more than case, as SQL and GDAL require.

    >>> free_name("fid", ["FID", "fid_1"])
    'fid_2'
    """
    lowered = {other.lower() for other in taken}
    options = (f"{name}_{number}" if number else name for number in range(len(taken) + 1))
    return next(option for option in options if option.lower() not in lowered)


def distinct_names(
    names: Iterable[str], reserved: Collection[str] = (), *, fold_case: bool
) -> list[str]:
    """The names, with a number after each that repeats an earlier or reserved one."""
    names, result = list(names), list(reserved)
    for name in names:
        repeated = free_name(name, result) != name if fold_case else name in result
        result.append(free_name(name, [*result, *names]) if repeated else name)
    return result[len(reserved) :]


def undecodable(where: str, encoding: str | None) -> DeliveryError:
    return DeliveryError(
        f"{where} holds text that is not {encoding or 'UTF-8'}.",
        Defect.ENCODING,
        advice="Name its encoding with `encoding:` in layers.yaml or --encoding, for example "
        "cp1252, or utf-16 for Excel's Unicode Text.",
    )


def too_deep() -> DeliveryError:
    return DeliveryError(
        f"A geometry has collections nested past the limit of {MOST_NESTING} deep."
    )


def choose_layer(names: list[str], wanted: str | None, where: str) -> int:
    """The position of the layer to read."""
    listed = ", ".join(names)
    if not names:
        raise DeliveryError(f"{where} holds no layer with geometry.")
    if wanted is None:
        if len(names) == 1:
            return 0
        raise DeliveryError(
            f"{where} holds several layers: {listed}.",
            Defect.AMBIGUOUS,
            advice="Choose one with `layer:` in layers.yaml or --layer.",
        )
    matches = [i for i, name in enumerate(names) if name == wanted] or [
        i for i, name in enumerate(names) if name.lower() == wanted.lower()
    ]
    if len(matches) != 1:
        raise DeliveryError(f'{where} has no single layer "{wanted}". It holds: {listed}.')
    return matches[0]
