"""Put a source layer's latest delivery through the gate."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from checks.core.columns import ASKED_FOR, ROW_ID
from checks.core.criteria import Baseline, Criteria, finding_id
from checks.core.report import CRS_DOMAIN, Report
from checks.crs.misplacements import Cause
from resources.errors import DamagedError, DeliveryError
from resources.formats import footprints
from resources.ledger.records import KEPT
from resources.ledger.tables import (
    Arrival,
    Decision,
    DecisionKind,
    Outcome,
    ValidationRecord,
    Version,
)
from spatial_assets.gate.identity import version_of
from spatial_assets.gate.validation import Validation
from spatial_assets.kinds.base import Materials
from spatial_assets.kinds.source import COLUMN_KEYS
from spatial_assets.lifecycle import judges
from spatial_assets.lifecycle.intake import fetch
from spatial_assets.lifecycle.neighbours import Neighbourhood
from spatial_assets.lifecycle.places import place_of
from spatial_assets.lifecycle.publishing import conclude, reject
from spatial_assets.lifecycle.quarantine import put_in_quarantine
from spatial_assets.lifecycle.regridding import footprint_today
from spatial_assets.lifecycle.replay import restore
from spatial_assets.lifecycle.step import Step

# With the settings that say how it is read, these are what a replay needs.
TREATMENTS = ("invalid", "quarantine_up_to", "grids")
MOVES = tuple(finding_id(CRS_DOMAIN, cause) for cause in (Cause.MOVED, Cause.OFFSET))


def validate_delivery(step: Step) -> None:
    arrival = step.ledger.arrived[step.name]
    path = step.archive.delivery(step.name, arrival.source_hash)
    if path is None:
        fetch(step)
        return
    if step.baseline and not step.archive.folder(step.baseline, footprints.FILES):
        with suppress(DamagedError):  # a new delivery must be able to replace a damaged version
            restore(step, step.with_report(step.baseline), footprints.FILES)
    record = step.new_record(arrival_id=arrival.id)
    repairs, waivers = repairs_and_waivers(step, arrival, record)
    try:
        neighbourhood, stages = Neighbourhood(step), judges.stages(step)
        validation = read_delivery(step, path, repairs, neighbourhood, waivers)
        witnesses = judges.witnesses(step, validation, stages)
        if not validation.report.passed and (other := validation.report.beside):
            witnesses[other] = neighbourhood.ledger.stage(other)
        record.witnesses = witnesses or None
        recipe = recipe_of(step, validation, repairs)
        conclude(step, record, validation, version_of(step.name, validation, recipe, arrival))
    except DeliveryError as error:
        record.outcome = record.cause = Outcome.UNREADABLE
        record.message = str(error)
        put_in_quarantine(step, record, None)
        reject(step, record)


def repairs_and_waivers(
    step: Step, arrival: Arrival, record: ValidationRecord
) -> tuple[list[Decision], frozenset[str]]:
    """What people have decided of this delivery."""
    with step.project.ledger.read() as records:
        repairs = records.decisions(step.name, DecisionKind.REPAIR, arrival.source_hash)
        # What was accepted was the delivery as it then stood, not what a later repair makes of it.
        after = repairs[-1].id if repairs else 0
        return repairs, records.waivers(record, step.layer.shaping(step.settings), after=after)


def recipe_of(step: Step, validation: Validation, repairs: Sequence[Decision]) -> dict[str, Any]:
    recipe = step.layer.shaping(step.settings)
    recipe |= {key: step.settings[key] for key in step.settings.keys() & TREATMENTS}
    if repairs:
        recipe["repairs"] = [repair.id for repair in repairs]
    if not (validation.scan and validation.scan.overridden):
        recipe.pop("override", None)
    if validation.scan and validation.scan.text_columns:
        recipe["text_columns"] = list(validation.scan.text_columns)
    fields = validation.scan.attributes if validation.scan else ()
    if ids := [each.name for each in fields if (each.metadata or {}).get(ROW_ID) == ASKED_FOR]:
        recipe["id_columns"] = ids
    return recipe


def read_delivery(
    step: Step,
    path: Path,
    repairs: Sequence[Decision],
    neighbourhood: Neighbourhood,
    waivers: frozenset[str] = frozenset(),
    *,
    write: bool = True,
    with_rules: bool = True,
) -> Validation:
    criteria = replace(
        step.layer.criteria(),
        repairs=[repair.as_repair() for repair in repairs],
        waivers=waivers,
        grids=step.todays_grids,
        near=place_of(step.project, step.name),
    )
    materials = Materials(
        files=[path],
        surroundings=judges.surroundings(step) if with_rules else None,
        root=step.project.root,
        scratch=step.scratch,
    )
    if step.baseline:
        served = step.with_report(step.baseline)
        criteria = _against(step, served, criteria, [repair.id for repair in repairs])
        last = Report.from_dict(served.report)
        materials = replace(
            materials,
            text_columns={*last.text_columns, *served.recipe.get("text_columns", ())},
            id_columns=[column.name for column in last.columns if column.row_id],
        )
    else:
        criteria = replace(criteria, is_first=True, neighbours=neighbourhood.layers)
    return step.layer.validation(materials, criteria, step.new_folder(), write=write)


def _against(step: Step, served: Version, criteria: Criteria, repairs: list[int]) -> Criteria:
    """The published version is the baseline, unless it was made of this very delivery."""
    report = Report.from_dict(served.report)
    before, now = map(step.layer.shaping, (served.recipe, step.settings))
    edited = {key for key in {*before, *now} if before.get(key) != now.get(key)}
    # Rows that were set aside as displaced stay so only beside the baseline.
    if (
        served.source_hash == step.ledger.arrived[step.name].source_hash
        and not report.tally.set_aside
    ):
        if repairs != served.recipe.get("repairs", []):
            return _against_earlier_delivery(step, served, report, criteria)
        if edited <= {"where", *COLUMN_KEYS}:
            waivers = criteria.waivers.union(report.waived)
            return replace(criteria, waivers=waivers, is_first="where" in edited)
    footprint = footprint_today(step, served)
    with step.project.ledger.read() as records:
        last = [
            records.whole(Decision, n).as_repair() for n in served.recipe.get("repairs", [])[-1:]
        ]
    repair = next((each for each in last if each.rows is None), None)
    baseline = Baseline(
        report,
        footprint,
        repair,
        has_same_filter="where" not in edited,
        has_same_selection=edited.isdisjoint(COLUMN_KEYS),
    )
    return replace(criteria, baseline=baseline)


def _against_earlier_delivery(
    step: Step, served: Version, report: Report, criteria: Criteria
) -> Criteria:
    """A repair is meant to move its delivery, but not away from the good ones before it."""
    moves = frozenset(w for w in report.waived if w.startswith(MOVES))
    criteria = replace(
        criteria, inherited=frozenset(report.waived), waivers=criteria.waivers | moves
    )
    with step.project.ledger.read() as records:
        others = records.versions(step.name, KEPT, Version.source_hash != served.source_hash)
        good = next((each for each in others if not step.ledger.is_tainted(each)), None)
    if good is None:
        return criteria
    footprint = footprint_today(step, step.with_report(good))
    return replace(criteria, baseline=Baseline(report, footprint))
