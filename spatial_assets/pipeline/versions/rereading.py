"""Read a version's delivery again, by the recipe and the waivers that it passed with."""

from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from spatial_assets.checks.core.criteria import Criteria
from spatial_assets.checks.core.report import Report
from spatial_assets.gate.handling import handling_of
from spatial_assets.gate.stream import slices
from spatial_assets.gate.validation import Validation
from spatial_assets.geo.places.place import Place
from spatial_assets.geo.proj.grids import Pins
from spatial_assets.layers.base import LayerInputs
from spatial_assets.layers.source import SourceLayer
from spatial_assets.pipeline.step import LayerView
from spatial_assets.pipeline.versions import criteria
from spatial_assets.resources.errors import DeliveryError
from spatial_assets.resources.formats.artifacts.delivered import DELIVERED, DeliveredWriter
from spatial_assets.resources.formats.core.plain_shapes import plain_shapes
from spatial_assets.resources.ledger.tables import VERSION_FORMAT, Decision, Version


def reread(
    view: LayerView,
    version: Version,
    pins: Pins | None,
    *,
    near: Place | None = None,
    write: bool = False,
    keep_delivered: bool = False,
) -> Validation | None:
    """Put a version's delivery through the gate again, with the datum grids that `pins` names.

    Return None if the version has no delivery, or that is lost or cannot be read. The recipe and
    the waivers are the version's, but `extent` and `near` are today's.
    """
    if (reading := _reading_of(view, version, pins)) is None:
        return None
    checked_by = replace(reading.criteria, near=near, keep_delivered=keep_delivered)
    try:
        return reading.layer.run_gate(
            reading.layer_inputs, checked_by, view.new_folder(), write=write
        )
    except DeliveryError:
        return None


def copy_geometry(view: LayerView, version: Version) -> Path | None:
    """Copy a version's geometry straight from its delivery, and return the folder that has it.

    Return None if only the gate can tell what that is, as after a repair or a correction.
    """
    report = Report.from_dict(version.report)
    was_changed = (
        report.repaired or report.tally.set_aside or {"repairs", "corrections"} & {*version.recipe}
    )
    if was_changed or version.stored_format < VERSION_FORMAT:
        return None
    if (reading := _reading_of(view, version, pins=None)) is None:
        return None

    with suppress(DeliveryError), reading.layer.features(reading.layer_inputs)() as features:
        read_as = handling_of(features, reading.criteria, write=False).interpretation
        if read_as and not (read_as.is_geographic or read_as.swap_axes):
            folder = view.new_folder()
            with closing(DeliveredWriter(folder / DELIVERED, read_as.crs)) as writer:
                for batch in slices(features.batches):
                    writer.write(plain_shapes(batch.columns[-1])[0].column())
            return folder
    return None


class _Reading(NamedTuple):
    """All that it takes to read a version's delivery as it was first read."""

    layer: SourceLayer
    layer_inputs: LayerInputs
    criteria: Criteria


def _reading_of(view: LayerView, version: Version, pins: Pins | None) -> _Reading | None:
    """Rebuild a version's layer and criteria from its recipe, or return None with no delivery."""
    if not version.source_hash:
        return None
    path = view.archive.delivery(version.layer, version.source_hash)
    if path is None:
        return None

    recipe = dict(version.recipe)
    recipe.pop("grids", None)
    recipe["corrections"] = [each | {"why": "as before"} for each in recipe.get("corrections", ())]
    with view.project.ledger.read() as records:
        repairs = [records.whole(Decision, n).as_repair() for n in recipe.pop("repairs", ())]

    layer_inputs = LayerInputs(
        files=[path],
        text_columns=recipe.pop("text_columns", ()),
        id_columns=recipe.pop("id_columns", ()),
        date_orders=recipe.pop("date_orders", {}),
        root=view.project.root,
        scratch=view.scratch,
    )
    layer = SourceLayer(source=path.name, **recipe)
    return _Reading(
        layer, layer_inputs, criteria.for_rereading(view, version, layer, repairs, pins)
    )
