"""The stream of features that every reader gives, and every writer takes."""

import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING

import pyarrow as pa

from spatial_assets.checks.core.corrected import CorrectionLog
from spatial_assets.checks.core.numbering import Numbering
from spatial_assets.checks.core.parts import Part
from spatial_assets.geo.geometry.wkb import MOST_NESTING
from spatial_assets.geo.proj.interpretation import horizontal
from spatial_assets.resources.errors import Defect, DeliveryError, NoGeometryError

if TYPE_CHECKING:
    from spatial_assets.resources.formats.core.selection import Selection

GEOMETRY = "geometry"
GEOMETRY_FIELD = pa.field(GEOMETRY, pa.binary())
IF_A_TABLE = "If it is meant to be a table, set `geometry: none` in layers.yaml or --geometry none."


@dataclass(frozen=True)
class ReadOptions:
    """The settings that say how a delivery is to be read."""

    layer: str | None = None
    """The layer, file, sheet or geometry column to read, where there are several."""
    encoding: str | None = None
    crs: str | None = None
    """The CRS that the user has set with `crs`, to use if the delivery declares none."""
    xy: tuple[str, ...] | None = None
    """The headings of a table's x and y columns."""
    text_columns: Collection[str] = ()
    """The columns that stay text whatever their values look like, where types are inferred."""
    all_parts: bool = False
    """Whether all the datasets in a folder or an archive are read together, as its parts."""
    id_columns: Collection[str] = ()
    """The names of feature ids that are to be a column even if they only number the rows."""
    date_orders: Mapping[str, str] = field(default_factory=dict)
    """Whether the day or the month came first in the last version, by the column's name."""
    has_geometry: bool = True
    """False reads a table: no geometry is looked for, and any that the file has is left out."""
    headings: Sequence[str] = ()
    """The names of the columns of a CSV file that has no header."""
    has_titles: bool | None = None
    """Whether sparse rows at the top of such a file are titles, or None if nobody has said."""
    names_codes: bool = False
    """Whether a coded value is replaced by its name in the delivery's domains and subtypes."""

    @property
    def projected(self) -> bool:
        """Whether a projected CRS was promised, which tells a table's eastings from longitudes."""
        return self.crs is not None and horizontal(self.crs).is_projected


class DecimalStyle(Enum):
    """How the decimals of a number are marked, in a column that was left as text."""

    POINT = auto()
    COMMA = auto()
    CELLS = auto()
    """A workbook's numbers have a point, and its text cells whatever was typed."""


@dataclass
class Features:
    """A layer's rows as a stream of Arrow batches, with what is known of the layer."""

    attributes: pa.Schema
    batches: Iterator[pa.RecordBatch]
    """The rows, which can be read once, in batches of any size.

    Each batch has the attributes, and then WKB with x or longitude first, in the column `GEOMETRY`.
    """
    crs: str | None
    """The CRS that the data declares, as a code such as EPSG:4326 or as WKT, if any."""
    crs_is_assumed: bool = False
    """Whether `crs` is only the format's default."""
    stated_count: int | None = None
    """How many features the file says it holds, or None if it does not say."""
    notes: list[str] = field(default_factory=list)
    """Sentences for the user on how the data was read. Complete once every batch is read."""
    measures: dict[str, float] = field(default_factory=dict)
    """Figures for a check, such as a join's match rate. Complete once every batch is read."""
    edges: str | None = None
    """None if edges are straight in `crs`; else "spherical", or "geodesic" on the ellipsoid."""
    unreadable: dict[int, str] = field(default_factory=dict)
    """By a row's position from 0, why the geometry that it gives could not be read."""
    datum_name: str | None = None
    """What a table's headings or cells say of its datum."""
    xy_headings: tuple[str, str] | None = None
    """The columns that a table's x and y came from, if only the letters X and Y said which."""
    has_unsure_axes: bool = False
    """Whether a service's label leaves it open which axis came first."""
    declares_columns: bool = True
    """Whether the data has a schema, so that even a layer of no rows has its columns."""
    text_columns: list[str] = field(default_factory=list)
    """The columns of `ReadOptions.text_columns` whose values alone would not make them text."""
    date_orders: dict[str, str] = field(default_factory=dict)
    """Whether the day or the month came first, for each column of dates that was read from text."""
    dates_as_before: list[str] = field(default_factory=list)
    """The columns of `date_orders` whose values alone would fit either order."""
    decimal_style: DecimalStyle = DecimalStyle.POINT
    """How decimals are marked in the columns that were left as text."""
    parts: list[Part] = field(default_factory=list)
    """The files or layers that the rows come from, if many. Complete once every batch is read."""
    disagreements: dict[str, str] = field(default_factory=dict)
    """By column name, how the parts differ in that column."""
    has_geometry: bool = True
    """False for a table. Its batches still end in `GEOMETRY`, which is null in every row.

    So code that only passes rows on can treat a table as it does any layer. The column is dropped
    only from the files that users get.
    """
    numbering: Numbering = field(default_factory=Numbering)
    """Each row's number in the delivery, even if `where` has left out rows before it."""
    are_valid: bool = False
    """Whether the geometries are, to the byte, those of published versions, and so valid."""
    corrections: CorrectionLog = field(default_factory=CorrectionLog)
    """What the layer's corrections have done. The gate sets their values, after `selection`."""
    selection: "Selection | None" = None
    """The columns to publish, or None for all.

    The gate applies this, and not the reader, since evidence may lie in a column that is not
    published.
    """

    @property
    def published(self) -> pa.Schema:
        """The attributes as they will be published, after any `selection`."""
        return self.selection.schema if self.selection else self.attributes


def with_null_geometry(attributes: pa.RecordBatch) -> pa.RecordBatch:
    """Return a batch of a table's rows as `Features` has them."""
    return attributes.append_column(GEOMETRY_FIELD, pa.nulls(len(attributes), pa.binary()))


def no_geometry(where: str) -> DeliveryError:
    """Return the error for a delivery that has no geometry, although its layer is no table."""
    return NoGeometryError(
        f"{where} holds no layer with geometry.", Defect.NO_POSITIONS, advice=IF_A_TABLE
    )


def folded(name: str) -> str:
    """Return a column's name without its case or outer spaces, for comparing names.

    Publishers change the case of a column's name when they change their format.
    """
    return unicodedata.normalize("NFC", name).strip().casefold()


class AnyCase(frozenset[str]):
    """A set of names in which `in` ignores letter case.

    >>> "ZIP" in AnyCase(["Zip"])
    True
    """

    def __contains__(self, name: object) -> bool:
        return any(folded(str(name)) == folded(each) for each in self)


def free_name(name: str, taken: Collection[str]) -> str:
    """Return `name`, with a number added if it is taken. Case is ignored, as in SQL and GDAL.

    >>> free_name("fid", ["FID", "fid_1"])
    'fid_2'
    """
    lowered = {other.lower() for other in taken}
    options = (f"{name}_{number}" if number else name for number in range(len(taken) + 1))
    return next(option for option in options if option.lower() not in lowered)


def distinct_names(
    names: Iterable[str], reserved: Collection[str] = (), *, fold_case: bool
) -> list[str]:
    """Return the names, with a number after each that repeats an earlier or reserved one."""
    names, result = list(names), list(reserved)
    for name in names:
        repeated = free_name(name, result) != name if fold_case else name in result
        result.append(free_name(name, [*result, *names]) if repeated else name)
    return result[len(reserved) :]


def undecodable(where: str, encoding: str | None) -> DeliveryError:
    """Return the error for text that is not in `encoding`, or not in UTF-8 if that is None."""
    return DeliveryError(
        f"{where} holds text that is not {encoding or 'UTF-8'}.",
        Defect.ENCODING,
        advice="Name the file's encoding with `encoding:` in layers.yaml or --encoding, such as "
        "cp1252, or utf-16 for Excel's Unicode Text.",
    )


def too_deep() -> DeliveryError:
    """Return the error for geometry collections that are nested past the limit."""
    return DeliveryError(
        f"A geometry has collections nested past the limit of {MOST_NESTING} deep."
    )


def choose_layer(names: list[str], wanted: str | None, where: str) -> int:
    """Return the position in `names` of the wanted layer, or of the only one if none is named.

    An exact match goes before one in another letter case. If there is no single match, this raises
    a `DeliveryError`, whose message calls the file `where`.
    """
    listed = ", ".join(names)
    if not names:
        raise no_geometry(where)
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
