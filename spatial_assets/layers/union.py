"""`union`: the rows of several layers, each with the name of the layer that it came from."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import ClassVar

import pyarrow as pa
from pydantic import Field, field_validator

from spatial_assets.checks.core.parts import Part
from spatial_assets.gate.request import Opener
from spatial_assets.geo.proj.interpretation import WGS84
from spatial_assets.layers.base import FeatureLayer, LayerInputs
from spatial_assets.layers.settings.fields import Names
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.formats.core import combining
from spatial_assets.resources.formats.core.features import GEOMETRY, Features, free_name
from spatial_assets.resources.formats.geoparquet import geoparquet
from spatial_assets.wording import listed


class UnionLayer(FeatureLayer):
    """A layer that has the rows of each of its parents in turn, with their columns aligned."""

    union: Names
    allow_missing: bool = False
    origin: str = Field(default="origin", min_length=1)
    """The name of the added column that says which layer each row came from."""

    kind = "union"
    shaping_keys: ClassVar[set[str]] = {"union", "origin"}
    follows_inputs = True
    is_made_of_parts = takes_tables = True

    @field_validator("union")
    @classmethod
    def _each_once(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f'"{twice[0]}" is given twice')
        return names

    @property
    def parents(self) -> tuple[str, ...]:
        """The layers in `union`, in the order in which their rows follow each other."""
        return self.union

    @property
    def can_lack_inputs(self) -> bool:
        """Whether `allow_missing` lets it be built without parts that were never published."""
        return self.allow_missing

    def features(self, layer_inputs: LayerInputs) -> Opener:
        """Return a function that opens the rows of all the published parts as one stream."""
        return partial(self._rows, layer_inputs)

    @contextmanager
    def _rows(self, layer_inputs: LayerInputs) -> Iterator[Features]:
        files, schemas = dict(zip(layer_inputs.reports, layer_inputs.files, strict=True)), {}
        for part, file in files.items():
            with geoparquet.read(file) as features:
                schemas[part] = features.attributes

        tables = [part for part, report in layer_inputs.reports.items() if not report.has_geometry]
        if 0 < len(tables) < len(files):
            raise ConfigError(f'union: "{tables[0]}" is a table, but other parts have a geometry.')

        columns = combining.aligned(schemas)
        origin = pa.field(free_name(self.origin, [GEOMETRY]), pa.string())
        names = {name: name for name in columns} | {
            name: free_name(name, [*columns])
            for name in columns
            if name.lower() == origin.name.lower()
        }
        shared = pa.schema(
            [
                _field(name, fields, layer_inputs).with_name(names[name])
                for name, fields in columns.items()
            ]
        )

        def batches() -> Iterator[pa.RecordBatch]:
            for part, file in files.items():
                own = [each[part].name if part in each else None for each in columns.values()]
                with geoparquet.read(file) as features:
                    for batch in features.batches:
                        rows = combining.conformed(batch, own, shared, part)
                        yield rows.add_column(len(shared), origin, pa.repeat(part, len(rows)))

        notes = [
            f'Column "{name}" is null for {listed(lacking)}.'
            for name, fields in columns.items()
            if (lacking := [part for part in files if part not in fields])
        ]
        notes += [
            f'Column "{old}" is published as "{new}".' for old, new in names.items() if old != new
        ]
        if absent := [part for part in self.union if part not in files]:
            notes.insert(0, f"It lacks {listed(absent)}, of which nothing has been published.")

        parts = [
            Part(name, None, each.tally.written) for name, each in layer_inputs.reports.items()
        ]
        yield Features(
            shared.append(origin),
            batches(),
            None if tables else WGS84,
            has_geometry=not tables,
            stated_count=sum(part.rows for part in parts),
            notes=notes,
            parts=parts,
            are_valid=True,
        )


def _field(name: str, fields: dict[str, pa.Field], layer_inputs: LayerInputs) -> pa.Field:
    """Return the field of one column of the union, with a type that suits every part.

    A part in which the column has no values is ignored, since its type there is arbitrary.
    """
    filled = {
        part: field
        for part, field in fields.items()
        if any(c.name == field.name and c.filled for c in layer_inputs.reports[part].columns)
    }
    type_ = combining.common_type((filled or dict([*fields.items()][:1])).values())
    if type_ is None:
        raise ConfigError(
            f'union: column "{name}" is {combining.by_type(filled)}. Use `columns` in those layers '
            "to give the column the same type in each, or different names."
        )
    return pa.field(name, type_)
