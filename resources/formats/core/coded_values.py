"""`coded_values: names`: publish the names that Esri's domains and subtypes give to codes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from spatial_assets.checks.core.columns import NAMED
from spatial_assets.resources.formats.core.conversion import as_text
from spatial_assets.resources.formats.core.features import Features
from spatial_assets.resources.formats.core.selection import column_called
from spatial_assets.wording import MOST_NAMES, listed

Domains = Mapping[str, Mapping[str, str]]
"""By column, the name of each code. Codes are text, as `as_text` spells them."""


@dataclass(frozen=True)
class CodedValues:
    """The names that a layer's codes have."""

    domains: Domains = field(default_factory=dict)
    subtype_column: str = ""
    of_subtypes: Mapping[str, Domains] = field(default_factory=dict)
    """By a subtype's code, the domains that its rows have in place of the layer's own."""


def with_names(features: Features, coded: CodedValues) -> Features:
    """Return the features with each code replaced by its name. A code with no name stays, as text.

    So a coded column is text in every delivery.
    """
    present = features.attributes.names
    named = {name for domains in (coded.domains, *coded.of_subtypes.values()) for name in domains}
    columns = {found: name for name in sorted(named) if (found := column_called(name, present))}
    subtype_column = column_called(coded.subtype_column, present)
    unnamed: dict[str, set[str]] = {column: set() for column in columns}

    def names_in(batch: pa.RecordBatch, column: str) -> pa.Array:
        codes = as_text(batch[column])
        names = _looked_up(codes, coded.domains.get(columns[column], {}))
        for subtype, domains in coded.of_subtypes.items() if subtype_column else ():
            if columns[column] in domains:
                in_subtype = pc.equal(as_text(batch[subtype_column]), subtype).fill_null(False)
                names = pc.if_else(in_subtype, _looked_up(codes, domains[columns[column]]), names)
        lacking = pc.unique(codes.filter(names.is_null()).drop_null())
        unnamed[column].update(lacking[: MOST_NAMES + 1].to_pylist())
        return pc.coalesce(names, codes)

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in features.batches:
            arrays = [names_in(batch, n) if n in columns else batch[n] for n in batch.column_names]
            yield pa.record_batch(arrays, batch.column_names)
        features.notes += [
            f'In column "{column}", these codes have no name, and stay as they are: '
            f"{listed(sorted(codes))}."
            for column, codes in unnamed.items()
            if codes
        ]

    if not columns:
        features.notes.append("The layer has no coded values, so `coded_values` changes nothing.")
    fields = [
        pa.field(each.name, pa.string(), metadata={NAMED: b""}) if each.name in columns else each
        for each in features.attributes
    ]
    return replace(features, attributes=pa.schema(fields), batches=batches())


def _looked_up(codes: pa.Array, names: Mapping[str, str]) -> pa.Array:
    """Return each code's name, or null if it has none, or has one that is blank."""
    known = {code: name for code, name in names.items() if name.strip()}
    positions = pc.index_in(codes, pa.array([*known], pa.string()))
    return pa.array([*known.values()], pa.string()).take(positions)
