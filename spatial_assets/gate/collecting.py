"""Gather a pass's chunks, in order, into its files and its survey."""

import csv
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import shapely

from spatial_assets.checks.core.check import Check
from spatial_assets.checks.core.scan import BadValues, Batch, Scan
from spatial_assets.checks.core.survey import Flag, Survey
from spatial_assets.checks.core.tally import Tally
from spatial_assets.gate.handling import Handling
from spatial_assets.gate.own_crs import in_own_crs, sound_in_own_crs
from spatial_assets.gate.reprojection import Reprojected
from spatial_assets.gate.sampling import GeometrySample, MarkSample, sketch
from spatial_assets.geo.footprint import to_marks
from spatial_assets.geo.geometry.arrays import Bounds, total_bounds
from spatial_assets.geo.geometry.extent import Extent, hemispheres
from spatial_assets.geo.geometry.validity import STRAY_HOLE, Flaw
from spatial_assets.geo.geometry.wkb import Shapes
from spatial_assets.geo.proj.interpretation import WGS84
from spatial_assets.resources import progress
from spatial_assets.resources.formats.artifacts import footprints
from spatial_assets.resources.formats.artifacts.delivered import DELIVERED, DeliveredWriter
from spatial_assets.resources.formats.core.features import Features
from spatial_assets.resources.storage.growing_files import flushed_meanwhile, hashed_meanwhile

ARTIFACT, FLAWS = "data.parquet", "flaws.csv"
# A scan keeps this many invalid geometries as examples. The log of flaws lists them all.
MOST_EXAMPLES = 20


@dataclass(frozen=True)
class Chunk:
    """One batch of rows after reprojection, as the `Collector` takes it."""

    first_row: int
    """The position of its first row among all the rows, counted from 0."""
    attributes: list[pa.Array]
    delivered: Shapes
    placed: Reprojected
    """The geometry in EPSG:4326, with what was noticed about each row."""
    had_curves: bool
    """Whether any of the geometry was curved, and has been linearised."""


class Collector:
    """The end of a pass, which takes the chunks in order and makes the files and the `Scan`.

    Call `add` for each chunk and then `finish`. Once `stack` has closed the files, call `result`
    and `checksums`. What is kept of each row goes to disk, so memory does not grow with the layer.
    """

    def __init__(
        self,
        features: Features,
        handling: Handling,
        folder: Path,
        checks: Sequence[Check],
        stack: ExitStack,
    ) -> None:
        self._features, self._handling, self._folder = features, handling, folder
        self._checks = checks
        self._xy_path = folder.with_name(f"{folder.name}.xy")
        self._flags_path = folder.with_name(f"{folder.name}.flags")
        paths = (
            folder / footprints.FIRSTS,
            folder / footprints.CENTRES,
            self._xy_path,
            self._flags_path,
        )
        for path in paths:
            path.unlink(missing_ok=True)  # an earlier pass may still have them mapped
        self._spills = [stack.enter_context(path.open("wb")) for path in paths]

        # A second pass does not see the rows set aside, so it leaves the first pass's log as it is.
        log = folder / FLAWS if handling.set_aside is None else Path(os.devnull)
        self._flaw_log = csv.writer(stack.enter_context(log.open("w", newline="")))
        self._flaw_log.writerow(["row", "repaired", "reason", "longitude", "latitude"])

        self._writer = None
        self._hashes: dict[str, Callable[[], str]] = {}
        if handling.write:
            from spatial_assets.resources.formats.geoparquet.geoparquet import GeoParquetWriter

            self._hashes[ARTIFACT] = stack.enter_context(hashed_meanwhile(folder / ARTIFACT))
            stack.enter_context(flushed_meanwhile(folder / ARTIFACT))
            crs = WGS84 if features.has_geometry else None
            self._writer = stack.enter_context(
                closing(GeoParquetWriter(folder / ARTIFACT, features.published, crs))
            )

        self._own_crs = None
        interpretation = handling.interpretation
        if handling.keep_delivered and interpretation and not interpretation.is_wgs84:
            self._own_crs = DeliveredWriter(folder / DELIVERED, interpretation.crs)
            stack.callback(self._own_crs.close)

        self._delivered: Bounds = np.full((4, 1), np.nan)
        self._cover: Bounds = np.full((4, 1), np.nan)
        self._samples = GeometrySample(), GeometrySample()
        self._firsts = MarkSample()
        self._types: set[int] = set()
        self._flaws: list[Flaw] = []
        self._stray_holes: list[int] = []
        self._read = self._written = 0
        self._had_curves = False

    def add(self, chunk: Chunk) -> None:
        """Record the next chunk, show it to the checks, and write the rows that are kept."""
        placed, attributes = chunk.placed, chunk.attributes
        low, high = placed.bounds[:2], placed.bounds[2:]
        centres = placed.marks if np.array_equal(low, high) else to_marks((low + high) / 2)
        per_row = [placed.marks, centres, np.column_stack([*placed.firsts]), placed.flags]
        for spill, values in zip(self._spills, per_row, strict=True):
            spill.write(values.data)
        self._delivered = total_bounds(np.hstack([self._delivered, placed.delivered]))
        self._cover = hemispheres(np.hstack([self._cover, placed.cover]))
        for sample, shapes in zip(self._samples, (chunk.delivered, placed.shapes), strict=True):
            sample.add(chunk.first_row, shapes)
        self._firsts.add(chunk.first_row, placed.marks)

        given = dict(zip(self._features.attributes.names, attributes, strict=True))
        if selection := self._features.selection:
            attributes = selection.apply(attributes, len(chunk.delivered), chunk.first_row)
        named = {
            name: self._features.corrections.patched(name, column, chunk.first_row)
            for name, column in zip(self._features.published.names, attributes, strict=True)
        }
        attributes = [*named.values()]
        interpretation = self._handling.interpretation
        crs = interpretation.crs if interpretation else WGS84
        batch = Batch(
            chunk.first_row,
            named,
            given,
            chunk.delivered,
            placed.shapes,
            crs if self._features.has_geometry else None,
            partial(sound_in_own_crs, chunk.delivered, placed, self._handling, chunk.first_row),
        )
        for check in self._checks:
            check.see(batch)

        self._types.update(np.flatnonzero(np.bincount(placed.shapes.types)).tolist())
        self._had_curves |= chunk.had_curves
        flaws = sorted(placed.flaws, key=lambda flaw: flaw.row)
        numbers = self._features.numbering.of(chunk.first_row + flaw.row for flaw in flaws)
        for number, flaw in zip(numbers, flaws, strict=True):
            repaired = bool(placed.flags[flaw.row] & Flag.MADE_VALID)
            self._flaw_log.writerow([number, repaired, flaw.reason, *flaw.location])
            if repaired and flaw.reason == STRAY_HOLE:
                self._stray_holes.append(chunk.first_row + flaw.row)
            if not repaired and len(self._flaws) < MOST_EXAMPLES:
                self._flaws.append(replace(flaw, row=chunk.first_row + flaw.row))

        wkb, bounds = placed.shapes.column(), placed.bounds
        self._read += len(wkb)
        kept = None
        if self._handling.set_aside is not None:
            kept = ~self._handling.set_aside[chunk.first_row : self._read]
            attributes, wkb, bounds = (
                [a.filter(kept) for a in attributes],
                wkb.filter(kept),
                bounds[:, kept],
            )
        if self._writer:
            self._writer.write(attributes, wkb, bounds)
        if self._own_crs:
            own = in_own_crs(chunk.delivered, placed, self._handling, chunk.first_row).column()
            self._own_crs.write(own if kept is None else own.filter(kept))
        self._written += len(wkb)
        progress.advance(
            self._read + self._features.numbering.filtered, self._features.stated_count
        )

    def finish(self) -> None:
        """Complete the artifact, if one is being written."""
        self._types.discard(0)
        if self._writer:
            self._written = self._writer.finish(self._types)

    def checksums(self) -> dict[str, str]:
        """Return the checksums of the files that were hashed as they were written, by name."""
        return {name: checksum() for name, checksum in self._hashes.items()}

    def result(self) -> Scan:
        """Write the footprint's sketch and sample of vertices, and return all that the pass saw."""
        delivered, placed = self._samples
        geometries = placed.geometries()
        outlines = shapely.geometrycollections(sketch(geometries))
        (self._folder / footprints.VERTICES).write_bytes(
            self._firsts.with_vertices(geometries).tobytes()
        )
        (self._folder / footprints.SKETCH).write_bytes(shapely.to_wkb(outlines))

        survey = Survey(
            interpretation=self._handling.interpretation,
            flags=footprints.mapped(self._flags_path, "u2"),
            firsts=footprints.mapped(self._xy_path, "f8").reshape(-1, 2).T,
            footprint=footprints.load(self._folder, Extent.around(self._cover)),
            bounds=self._delivered,
            sample_rows=delivered.rows,
            sample=delivered.geometries(),
            numbering=self._features.numbering,
        )

        aside = 0 if self._handling.set_aside is None else int(self._handling.set_aside.sum())
        tally = Tally(
            self._features.stated_count,
            self._read,
            self._written,
            aside,
            survey.count(Flag.NO_GEOMETRY) - aside if self._features.has_geometry else 0,
            self._features.numbering.filtered,
            self._features.has_geometry,
        )

        selection = self._features.selection
        return Scan(
            declaration=self._handling.declaration,
            overridden=self._handling.overridden,
            labelled=self._handling.labelled,
            attributes=self._features.published,
            survey=survey,
            tally=tally,
            flaws=self._flaws,
            stray_holes=self._stray_holes,
            types=self._types,
            had_curves=self._had_curves,
            measures=self._features.measures,
            unreadable=self._features.unreadable,
            declares_columns=self._features.declares_columns,
            text_columns=self._features.text_columns,
            dates_as_before={
                name: self._features.date_orders[name] for name in self._features.dates_as_before
            },
            delivered_names=self._features.attributes.names,
            selected=selection.selected if selection else (),
            bad_values=selection.bad_values if selection else BadValues(),
            parts=self._features.parts,
            disagreements=self._features.disagreements,
            heights=self._handling.heights,
            corrections=self._features.corrections,
        )
