"""Put a source layer's latest delivery through the gate."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from checks.core.criteria import Baseline, Criteria
from checks.core.report import Report
from checks.crs.footprint import Footprint
from checks.geometry.extent import Extent
from resources.errors import DamagedError, DeliveryError
from resources.ledger.tables import Decision, DecisionKind, Version
from spatial_assets.gate import footprints
from spatial_assets.gate.validation import Validation
from spatial_assets.kinds.base import Materials
from spatial_assets.lifecycle import publishing
from spatial_assets.lifecycle.intake import fetch
from spatial_assets.lifecycle.integrity import whole_delivery, whole_files
from spatial_assets.lifecycle.repeats import note_changes
from spatial_assets.lifecycle.replay import restore
from spatial_assets.lifecycle.step import Step
from spatial_assets.lifecycle.versions import as_repair, new_version

# So many of the project's other layers show well enough where it is.
MOST_NEIGHBOURS = 50
# A layer this many degrees wide is a backdrop, and says nothing of where the project is.
WORLD_WIDE = 180


def validate_delivery(step: Step) -> None:
    if note_changes(step):
        return  # more was recalled, so a rollback comes first
    arrival = step.ledger.arrived[step.name]
    path = whole_delivery(step, arrival.source_hash)
    if path is None:
        fetch(step)
        return
    served = step.ledger.served.get(step.name)
    if (
        served
        and not step.ledger.is_tainted(served)
        and not whole_files(step, served, footprints.FILES)
    ):
        with suppress(DamagedError):  # a new delivery is the cure for that
            restore(step, step.whole(served), footprints.FILES)
    record = publishing.new_record(step, arrival_id=arrival.id)
    with step.project.ledger.read() as records:
        repairs = records.decisions(step.name, DecisionKind.REPAIR, arrival.source_hash)
        # What was accepted was the delivery as it then stood, not what a later repair makes of it.
        waivers = publishing.waivers(step, records, record, after=repairs[-1].id if repairs else 0)
    try:
        validation = read_delivery(step, path, repairs, waivers)
        kept = {*step.layer.shaping_keys, "invalid", "quarantine_up_to"}
        recipe = {key: value for key, value in step.settings.items() if key in kept}
        if not (validation.scan and validation.scan.overridden):
            recipe.pop("override", None)
        if repairs:
            recipe["repairs"] = [repair.id for repair in repairs]
        origin = {"arrival_id": arrival.id, "source_hash": arrival.source_hash}
        version = new_version(step.name, validation, recipe, **origin)
        publishing.conclude(step, record, validation, version)
    except DeliveryError as error:
        publishing.record_unreadable(step, record, str(error))


def read_delivery(
    step: Step,
    path: Path,
    repairs: Sequence[Decision],
    waivers: frozenset[str] = frozenset(),
    *,
    write: bool = True,
) -> Validation:
    criteria = replace(
        step.layer.criteria(),
        repairs=[as_repair(repair) for repair in repairs],
        waivers=waivers,
        neighbours=partial(_neighbours, step),
    )
    served = step.ledger.served.get(step.name)
    if served and not step.ledger.is_tainted(served):
        criteria = _against(step, step.whole(served), criteria, [repair.id for repair in repairs])
    materials = Materials(files=[path], root=step.project.root, scratch=step.scratch)
    return step.layer.validation(materials, criteria, step.new_folder(), write=write)


def _against(step: Step, served: Version, criteria: Criteria, repairs: list[int]) -> Criteria:
    """The published version is the baseline, unless it was made of this very delivery."""
    report = Report.from_dict(served.report)
    # Rows that were set aside as displaced stay so only beside the baseline.
    if (
        served.source_hash == step.ledger.arrived[step.name].source_hash
        and not report.tally.set_aside
    ):
        if repairs != served.recipe.get("repairs", []):  # a repair is meant to move it
            return replace(criteria, inherited=frozenset(report.waived))
        if step.layer.shaping(served.recipe) == step.layer.shaping(step.settings):
            return replace(criteria, waivers=criteria.waivers.union(report.waived))
    if folder := whole_files(step, served, footprints.FILES):
        footprint = footprints.load(folder, report.extent)
    else:  # without its marks, its extent still shows a layer that has left its place
        no_marks = np.empty(0, np.uint64)
        footprint = Footprint(no_marks, no_marks, report.extent, np.empty(0, object))
    return replace(criteria, baseline=Baseline(report, footprint))


def _neighbours(step: Step) -> Extent | None:
    """Round the project's other sources, as published or as expected."""
    others = {
        name: layer for name, layer in step.project.config.sources.items() if name != step.name
    }
    extents = [layer.extent for layer in others.values()]
    with step.project.ledger.read() as records:
        ledger = records.snapshot(others)
        for name, served in sorted(ledger.served.items())[:MOST_NEIGHBOURS]:
            extent = records.version(name, served.version).report["extent"]
            if extent and not ledger.is_tainted(served):
                extents.append(Extent(*extent))
    boxes = [extent.as_bounds() for extent in extents if extent and extent.width < WORLD_WIDE]
    return Extent.around(np.hstack(boxes)) if boxes else None
