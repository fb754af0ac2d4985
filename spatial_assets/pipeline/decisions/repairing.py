"""`repair`: record a person's decision on how one delivery's coordinates are to be read."""

from spatial_assets.checks.core.criteria import Repair
from spatial_assets.checks.core.report import CRS_DOMAIN
from spatial_assets.checks.core.verdicts import Verdict
from spatial_assets.gate.validation import Validation
from spatial_assets.layers.source import row_filter
from spatial_assets.pipeline.decisions.repair_preview import (
    change_of,
    distance_moved,
    effect_of,
    previous_interpretation,
    repaired_rows,
)
from spatial_assets.pipeline.decisions.subjects import Decided, recent_rejection, title_of
from spatial_assets.pipeline.ownership.guarding import require_right_to_decide
from spatial_assets.pipeline.project import Project
from spatial_assets.pipeline.step import LayerView, layer_view
from spatial_assets.pipeline.validating.deliveries import read_delivery, recipe_of
from spatial_assets.pipeline.validating.neighbours import Neighbourhood
from spatial_assets.pipeline.versions.identity import version_id
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.ledger.tables import (
    Decision,
    DecisionKind,
    IncidentKind,
    Outcome,
    ValidationRecord,
)
from spatial_assets.resources.storage.store import storage_failures


def repair(
    project: Project,
    name: str,
    *,
    arrival: int | None = None,
    crs: str | None,
    swap_axes: bool,
    wrap: bool,
    who: str,
    why: str = "",
    dry_run: bool = False,
) -> Decided:
    """Record a repair of a source's latest delivery for its next step, and say what it changes.

    The repair is tried first, and is refused with a `ConfigError` if it cannot help.
    """
    require_right_to_decide(project, name)
    if name not in project.sources:
        raise ConfigError(
            f"{name} is derived, and is never patched. Repair the source that it is built from."
        )
    if not (crs or swap_axes or wrap):
        raise ConfigError(
            "Say how to repair the delivery: with a CRS, by swapping the axes, or by wrapping "
            "longitudes."
        )

    with storage_failures(project.store.archive), layer_view(project, name) as view:
        latest, record = view.ledger.arrived.get(name), view.ledger.validated.get(name)
        path = view.archive.delivery(view.name, latest.source_hash) if latest else None
        if not (latest and record and path and record.arrival_id == latest.id):
            raise ConfigError(
                f"{name} has no checked delivery to repair. Run `spatial-assets run {name}` first."
            )
        if not view.layer.has_geometry:
            raise ConfigError(f"{name} is a table, and has no coordinates to repair.")
        _require_latest_is_meant(view, arrival, who)
        if crs is None and record.verdict == Verdict.UNDECLARED:
            raise ConfigError(f"{name} declares no usable CRS, so the repair needs `--crs`.")

        with project.ledger.read() as records:
            record = records.whole(ValidationRecord, record.id)
            earlier = records.decisions(name, DecisionKind.REPAIR, latest.source_hash)
        decision = Decision(
            layer=name,
            kind=DecisionKind.REPAIR,
            subject=latest.source_hash,
            detail={"crs": crs, "swap_axes": swap_axes, "wrap": wrap},
            rows=_rows_to_repair(view, record, earlier),
            who=who,
            why=why,
        )
        if where := row_filter(record.settings or {}):
            decision.detail["where"] = where

        validation = read_delivery(
            view, path, [*earlier, decision], Neighbourhood(view), write=False
        )
        previous = Repair()
        if earlier and earlier[-1].rows == decision.rows:
            previous = earlier[-1].as_repair()
        change = change_of(validation, latest)
        moved = distance_moved(validation, previous_interpretation(record, previous))
        objection = _objection(view, validation, record, moved)

    if objection:
        outlook = "It would be refused" if dry_run else "Nothing was recorded"
        raise ConfigError(
            f"{name}: {change.replace(' will be ', ' would be ')}. {objection} {outlook}."
        )
    if earlier and (earlier[-1].detail, earlier[-1].rows) == (decision.detail, decision.rows):
        return Decided([f"{name}: arrival {latest.number} already has this repair."], False)

    if not dry_run:
        with project.ledger.write() as records:
            records.add(decision)
            records.note_decision(name, f"repair: {change}", who, why)
    return Decided([f"{name}: {change}.", effect_of(validation.report, moved)])


def _require_latest_is_meant(view: LayerView, number: int | None, who: str) -> None:
    """Refuse if the person names an earlier delivery, or names none and may have one in mind."""
    name, ledger = view.name, view.ledger
    latest, record = ledger.arrived[name], ledger.validated[name]

    def was_misplaced(earlier: ValidationRecord) -> bool:
        return earlier.arrival_id != latest.id and earlier.verdict != Verdict.OK

    with view.project.ledger.read() as records:
        if number is not None:
            if records.arrival(name, number).id == latest.id:
                return
            doubt = f"Arrival {number} has been replaced by arrival {latest.number}."
        elif other := recent_rejection(records, ledger, name, who, was_misplaced):
            doubt = (
                f"You may mean {title_of(records, other)}, which was rejected ({other.cause}). "
                f"It has been replaced by arrival {latest.number}."
            )
        else:
            return

    outcome = "passed" if record.outcome == Outcome.PASSED else f"is rejected ({record.cause})"
    raise ConfigError(
        f"{name}: Nothing was recorded. {doubt}",
        f"Arrival {latest.number} {outcome}. {record.message}",
        f"If that delivery needs the same repair, give `--arrival {latest.number}`.",
    )


def _is_recalled(view: LayerView, record: ValidationRecord) -> bool:
    """Whether the validation gave a recalled version, or was refused for repeating one."""
    key = f"{view.name}@{record.version}"
    return key in view.ledger.recalled or record.cause == Outcome.RECALLED


def _rows_to_repair(
    view: LayerView, record: ValidationRecord, earlier: list[Decision]
) -> bytes | None:
    """Return the rows that a new repair applies to, packed for the ledger, or None for all."""
    # A recall faults the rows that were published, and not those that were set aside.
    if record.offending and (record.cause == record.verdict or not _is_recalled(view, record)):
        return record.offending_rows
    return earlier[-1].rows if earlier else None


def _objection(
    view: LayerView, validation: Validation, record: ValidationRecord, moved: float | None
) -> str | None:
    """Return why the repair must be refused, or None if it may be recorded.

    A rejected delivery may need more than one decision, so for such a delivery any progress will
    do.
    """
    report, source_hash = validation.report, view.ledger.arrived[view.name].source_hash
    # Repairs count in an id by their effect, and not as part of the recipe.
    version = version_id(validation, recipe_of(view, validation, ()), source_hash)
    recalls = [
        each for each in view.ledger.recalls if (each.layer, each.subject) == (view.name, version)
    ]
    if any(not each.detail["superseded"] for each in recalls):
        return f"That gives version {version} again, which was recalled."
    if moved == 0 and _is_recalled(view, record):
        return "That leaves the features where they were when they were recalled."
    if report.passed:
        return None

    rejection = f"It would then be rejected ({report.reason}). {report.message}"
    if not view.ledger.incident(view.name, IncidentKind.REJECTION):
        return (
            f"{rejection} If earlier versions are wrong too, recall them with `recall --since`, "
            "and name the first wrong version."
        )

    rows = repaired_rows(validation)
    faults = [
        f for f in validation.findings[CRS_DOMAIN] if f.rows is not None and (f.rows & rows).any()
    ]
    is_wrong = any(not fault.acceptable or report.conclusive for fault in faults)
    return rejection if is_wrong and report.crs_failed else None
