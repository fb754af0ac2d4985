"""Read any format that GDAL does, as Arrow batches with every attribute exact."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from spatial_assets.checks.core.columns import ASKED_FOR, ROW_ID
from spatial_assets.resources import gdal
from spatial_assets.resources.formats.core import temporal
from spatial_assets.resources.formats.core.batches import BATCH_BYTES, MOST_BATCH_ROWS
from spatial_assets.resources.formats.core.coded_values import with_names
from spatial_assets.resources.formats.core.features import (
    GEOMETRY,
    Features,
    ReadOptions,
    no_geometry,
)
from spatial_assets.resources.formats.core.inference import infer
from spatial_assets.resources.formats.gdal import domains, gdal_layers, gdal_warnings, layer_choice
from spatial_assets.resources.formats.gdal.dataset import Dataset, Parser, failures
from spatial_assets.resources.formats.registry import format_of_driver, guard_of

# GDAL may quote a whole feature in a warning.
MOST_WARNING_CHARACTERS = 200
_NAMELESS_IDS = ("fid", "ogc_fid")


def layer_names(dataset: Dataset, options: ReadOptions) -> list[str]:
    """Return the values that the setting `layer` can take for a staged dataset."""
    with failures(dataset):
        names = layer_choice.names if options.has_geometry else layer_choice.table_names
        return names(dataset.path)


@contextmanager
def read(dataset: Dataset, options: ReadOptions) -> Iterator[Features]:
    """Open a staged dataset as features, for the length of a `with` block.

    Raises:
        DeliveryError: The dataset is corrupt, or GDAL would lose or alter part of it. This may
            also be raised while the batches are read.
    """
    with ExitStack() as stack:
        with failures(dataset):
            choice = layer_choice.LayerChoice(0)
            if not options.has_geometry:
                dataset = replace(
                    dataset, options=dataset.options | layer_choice.table_options(dataset.path)
                )
            if not dataset.has_one_layer:
                choose = layer_choice.choose if options.has_geometry else layer_choice.choose_table
                choice = choose(dataset.path, options.layer, dataset.name)
            layer = _Layer(dataset, choice, options)
            crs = layer.guard.crs()

            parsers, kept_as_text = layer.parsers(), []
            if layer.guard.guesses_types:
                kept_as_text = [name for name in parsers if name in options.text_columns]
                parsers = {n: parse for n, parse in parsers.items() if n not in kept_as_text}

            count = layer.info.count
            rows = BATCH_BYTES * max(count, 1) // max(dataset.size, 1) if count >= 0 else 2048
            reader = stack.enter_context(layer.stream(rows=min(max(rows, 1), MOST_BATCH_ROWS)))
            batches = layer.whole_batches(reader)
            first = next(batches, pa.RecordBatch.from_pylist([], schema=reader.schema))

            ids = _id_field(layer, first, options) if layer.guard.has_real_ids else None
            convert = partial(layer.converted, ids, parsers)
            attributes = pa.schema(list(convert(first.slice(0, 0), 0).schema)[:-1])

        def converted() -> Iterator[pa.RecordBatch]:
            start = 0
            with failures(dataset):
                for batch in itertools.chain([first], batches):
                    yield convert(batch, start)
                    start += len(batch)

        declared = dataset.stated_count if dataset.stated_count is not None or count < 0 else count
        features = Features(
            attributes,
            converted(),
            crs,
            dataset.crs_is_default,
            declared,
            [*dataset.notes],
            declares_columns=layer.guard.declares_columns,
            text_columns=kept_as_text,
        )
        if options.names_codes:
            with failures(dataset):
                coded = domains.coded_values(dataset.path, layer.info, layer.options)
            features = with_names(features, coded)
        yield features


class _Layer:
    """The chosen layer of a dataset, with the guard of the driver that GDAL has opened it with."""

    def __init__(
        self, dataset: Dataset, choice: layer_choice.LayerChoice, options: ReadOptions
    ) -> None:
        self.dataset, self.choice = dataset, choice
        self.info = info = gdal_layers.layer_info(
            dataset.path, choice.layer, choice.geometry, dataset.options
        )
        if options.has_geometry and not info.geometries:
            raise no_geometry(dataset.name)
        self.guard = guard_of(format_of_driver(info.driver))(dataset, choice, info)
        self.guard.review()

        self.options = dataset.options | self.guard.open_options
        self.stream = partial(gdal_layers.arrow_stream, dataset.path, choice.layer, self.options)
        left_out, warnings = gdal_warnings.columns_left_out(info.warnings)
        self.restored, self.replaced = self.guard.restore(left_out, options.id_columns)
        self.harmless = gdal_warnings.harmless_beside(self.replaced)
        self._require_no_loss([said for said in warnings if not self.harmless.search(said[1])])

    def parsers(self) -> dict[str, Parser]:
        """Return a parser for each column that GDAL gives as text but that has another type.

        A first pass over just those columns finds their types.
        """
        kinds = ["OFTString"] if self.dataset.untyped else self.guard.temporal_types
        columns = {n: t for n, t in self.info.fields if t in kinds and n not in self.replaced}
        if not columns:
            return {}

        def batches() -> Iterator[pa.RecordBatch]:
            with self.stream(rows=MOST_BATCH_ROWS, only=columns) as reader:
                yield from self.whole_batches(reader)

        if self.dataset.untyped:
            return {name: form.read for name, form in infer(batches, columns).forms.items()}
        types = temporal.infer_types(batches(), columns)
        return {name: partial(temporal.parse, type_=type_) for name, type_ in types.items()}

    def whole_batches(self, reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
        """Yield GDAL's batches, and raise a `ValueError` at a warning that means a loss.

        Left alone, GDAL blanks or clips what it cannot parse, and reads on.
        """
        while True:
            # Guarded batch by batch, as the caller's own code runs on this thread in between.
            with gdal.guarded(self.harmless) as said:
                batch = next(reader, None)
            self._require_no_loss(said)
            if batch is None:
                return
            yield batch

    def _require_no_loss(self, said: gdal.Warnings) -> None:
        """Raise a `ValueError` for the first error, or else the first warning not excused."""
        path = self.dataset.path
        for is_error, text in sorted(dict.fromkeys(said), key=lambda each: not each[0]):
            if not is_error and self.guard.excuses(text):
                continue
            row = gdal_layers.feature_number_of_warning(text, path, self.choice.layer, self.options)
            at = "at or soon after" if self.guard.reads_ahead else "at"
            place = f", {at} feature {row:,}" if row else ""
            what = "a feature is corrupt" if is_error else "part of it would be lost or altered"
            quote = text[:MOST_WARNING_CHARACTERS].replace(f"field {path.stem}.", "field ")
            raise ValueError(f"{what}{place}. GDAL says: {quote}")

    def converted(
        self,
        ids: pa.Field | None,
        parsers: dict[str, Parser],
        batch: pa.RecordBatch,
        start: int,
    ) -> pa.RecordBatch:
        """Return one of GDAL's batches with its columns parsed or restored, and one geometry.

        GDAL's batch has the ids, then the fields, then the geometries. `start` is the position of
        its first row in the layer.
        """
        fields, encoding = len(self.info.fields), self.dataset.decode_from
        columns = [(ids, batch.column(0))] if ids else []
        restored = {
            column.name: (column, values.slice(start, len(batch)).combine_chunks())
            for column, values in zip(self.restored.schema, self.restored.columns, strict=True)
        }

        for number, name in enumerate(batch.column_names[1 : fields + 1]):
            values = batch.column(number + 1)
            # GDAL gives whole numbers that have a domain as indexes into their names, which would
            # lose a code that has no name.
            values = values.indices if pa.types.is_dictionary(values.type) else values
            if name in self.replaced:
                columns += [restored.pop(name)] if name in restored else []
                continue
            if parse := self.dataset.parsers.get(number) or parsers.get(name):
                values = parse(values)
            elif encoding and pa.types.is_string(values.type):
                values = _decoded(values, encoding)
            columns.append((pa.field(name, values.type), values))
        columns += restored.values()

        wkb = pa.nulls(len(batch), pa.binary())
        if self.info.geometries:
            wkb = self.guard.mend_geometry(batch.column(fields + 1 + self.choice.geometry))
        schema, arrays = zip(*columns, (pa.field(GEOMETRY, wkb.type), wkb), strict=True)
        return pa.RecordBatch.from_arrays(list(arrays), schema=pa.schema(schema))


def _id_field(layer: _Layer, first: pa.RecordBatch, options: ReadOptions) -> pa.Field | None:
    """Return a field for the feature ids, or None if they are not to be a column.

    The ids become a column if they are asked for, have a name of their own, or say more than the
    row number does. `first` is the layer's first batch.
    """
    info, name = layer.info, layer.info.fid_column
    if not name or name in dict(info.fields):
        return None
    if name.lower() not in _NAMELESS_IDS:
        return pa.field(name, pa.int64())
    ids = first.column(0).to_numpy()
    is_numbering = np.array_equal(ids, np.arange(len(ids)) + 1)
    if is_numbering and len(ids) != info.count:
        path, number = layer.dataset.path, layer.choice.layer
        is_numbering = gdal_layers.ids_only_number_rows(path, number, layer.options)
    if not is_numbering:
        return pa.field(name, pa.int64(), metadata={ROW_ID: b""})
    is_wanted = name in options.id_columns
    return pa.field(name, pa.int64(), metadata={ROW_ID: ASKED_FOR}) if is_wanted else None


def _decoded(values: pa.Array, encoding: str) -> pa.Array:
    raw = values.view(pa.binary()).to_pylist()
    return pa.array(
        [None if value is None else value.decode(encoding) for value in raw], pa.string()
    )
