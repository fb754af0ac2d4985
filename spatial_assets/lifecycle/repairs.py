"""`repair`: a person's word on how one delivery is really to be read."""

import tempfile
from pathlib import Path

import numpy as np

from checks.crs.interpretation import Interpretation, label
from checks.geometry.extent import distances_m
from checks.verdicts import counted, metres
from resources.errors import ConfigError
from resources.ledger.tables import Arrival, Decision, DecisionKind, Judgement, Outcome
from resources.store import storage_failures
from spatial_assets.config import SourceLayer
from spatial_assets.gate.report import Report
from spatial_assets.lifecycle import incidents
from spatial_assets.lifecycle.sources import baseline_for
from spatial_assets.lifecycle.step import Step
from spatial_assets.lifecycle.trials import Rulings, Trial, try_delivery, unpack_rows
from spatial_assets.project import Project


def repair(
    project: Project,
    name: str,
    *,
    crs: str | None,
    swap_axes: bool,
    wrap: bool,
    who: str,
    why: str = "",
    dry_run: bool = False,
) -> str:
    """Record it for the next refresh, and say what it changes."""
    layer = project.layer(name)
    if not isinstance(layer, SourceLayer):
        raise ConfigError(
            f"{name} is derived, and is never patched. Repair the source that it is built from."
        )
    if not (crs or swap_axes or wrap):
        raise ConfigError(
            "Say how to repair it: with a CRS, by swapping the axes, or by wrapping longitudes."
        )
    with storage_failures(project.store.archive), tempfile.TemporaryDirectory() as scratch:
        step = Step(project, name, Path(scratch))
        standing = step.standing()
        arrival, judged = standing.books.arrived.get(name), standing.books.judged.get(name)
        if arrival is None or judged is None or judged.arrival_id != arrival.id:
            raise ConfigError(
                f"{name} has no judged delivery to repair. Run `spatial-assets run {name}` first."
            )
        if crs is None and judged.verdict == "undeclared":
            raise ConfigError(f"{name} declares no usable CRS, so the repair needs one.")
        with project.ledger.read() as records:
            judged = records.judgement(judged.id)
        earlier = Rulings.on(step, arrival).repairs
        # A recall faults the rows that were published, and not those that were set aside.
        recalled = f"{name}@{judged.version}" in standing.books.recalled
        singled_out = judged.offending and (judged.outcome == Outcome.REJECTED or not recalled)
        rows = judged.offending_rows if singled_out else earlier[-1].rows if earlier else None
        detail = {"crs": crs, "swap_axes": swap_axes, "wrap": wrap}
        decision = Decision(
            layer=name,
            ruling=DecisionKind.REPAIR,
            subject=arrival.source_hash,
            detail=detail,
            rows=rows,
            who=who,
            why=why,
        )
        last = baseline_for(step, arrival, standing)
        trial = try_delivery(step, layer, arrival, Rulings([*earlier, decision]), last, write=False)
        same_rows = earlier[-1] if earlier and earlier[-1].rows == rows else None
        change, effect = (
            _change(trial, decision, arrival),
            _effect(trial, decision, _frame(judged, same_rows)),
        )

    with project.ledger.write() as records:
        twins = {
            version.version
            for version in records.versions(name)
            if version.reading == trial.reading
        }
        recalls = [d for d in records.standing_recalls() if d.layer == name and d.subject in twins]
        if not dry_run:
            records.add(decision)
            incidents.note_decision(records, name, f"repair: {change}", who, why)
            for superseded in (d for d in recalls if d.detail["superseded"]):
                incidents.reinstate(
                    records,
                    name,
                    superseded.subject,
                    who,
                    "the repair that replaced it was withdrawn",
                )
    if not all(d.detail["superseded"] for d in recalls):
        return f"{name}: {change}.\nA recalled version read it so, and it will not be published."
    return f"{name}: {change}.\n{effect}"


def _frame(judged: Judgement, earlier: Decision | None) -> Interpretation | None:
    """How the rows have been read until now, if that gave them a place that we can name."""
    report = Report.from_dict(judged.report) if judged.report else None
    if report is None or report.out_of_domain or not report.read_as:
        return None
    detail = earlier.detail if earlier else {}
    crs = detail.get("crs") or report.read_as
    return (
        None
        if crs.startswith("custom")
        else Interpretation(crs, bool(detail.get("swap_axes")), bool(detail.get("wrap")))
    )


def _change(trial: Trial, decision: Decision, arrival: Arrival) -> str:
    detail, total = decision.detail, counted(trial.report.features, "row")
    rows = f"{unpack_rows(decision.rows).sum():,} of {total}" if decision.rows else f"all {total}"
    steps = [
        *["with x and y swapped"] * detail["swap_axes"],
        *["with longitudes wrapped from 0..360"] * detail["wrap"],
        *([f"as {label(detail['crs'])}"] if detail["crs"] else []),
    ]
    delivery = f"arrival {arrival.number} ({arrival.source_hash[:12]})"
    return f"{rows} of {delivery} will be read {', '.join(steps)}"


def _effect(trial: Trial, decision: Decision, before: Interpretation | None) -> str:
    assert trial.judged is not None
    report, survey, sentences = trial.report, trial.judged.seen.survey, []
    rows = unpack_rows(decision.rows)[: len(survey)] if decision.rows else survey.located
    interpretation = (
        trial.judged.corrections[-1].interpretation if decision.rows else survey.interpretation
    )
    if interpretation and report.extent and not report.out_of_domain:
        if before and (points := survey.probes(rows, 200)).size:
            moved = float(
                np.median(distances_m(interpretation.to_lonlat(points), before.to_lonlat(points)))
            )
            sentences.append(
                f"That moves them by {metres(moved)}." if moved else "That moves nothing."
            )
        sentences.append(
            "The layer will span {:.4f}, {:.4f} to {:.4f}, {:.4f}.".format(*report.extent)
        )
    if report.passed:
        return " ".join([*sentences, "It will pass the gate."])
    return " ".join([*sentences, f"It will still be rejected ({report.reason}).", report.message])
