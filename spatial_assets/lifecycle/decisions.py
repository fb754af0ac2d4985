"""A person's decisions. They are only recorded here; the next refresh carries them out."""

import tempfile
from pathlib import Path

import numpy as np

from checks.extent import Extent, distances_m
from checks.frames import Frame, label
from checks.verdicts import counted, metres
from resources.errors import ConfigError
from resources.ledger.records import Records
from resources.ledger.tables import Arrival, Decision, Judgement, Outcome, Ruling, Trouble
from resources.store import storage_failures
from sensors.standing import Standing
from spatial_assets.config import SourceLayer
from spatial_assets.gate.report import Report
from spatial_assets.lifecycle import incidents
from spatial_assets.lifecycle.sources import baseline_for
from spatial_assets.lifecycle.step import Step
from spatial_assets.lifecycle.trials import Rulings, Trial, try_delivery, unpack_rows
from spatial_assets.project import Project


def recall(project: Project, name: str, *, since: str | None, who: str, why: str = "") -> str:
    project.layer(name)
    with project.ledger.read() as records:
        served, versions = records.books([name]).served.get(name), records.versions(name)
    if served is None:
        raise ConfigError(f"{name} has no published version to recall.")
    chosen = [served]
    if since is not None:
        first = [version for version in versions if since and version.version.startswith(since)]
        if len(first) != 1:
            raise ConfigError(
                f'{name} has no single version "{since}". '
                f"`spatial-assets history {name}` lists them."
            )
        newer = versions[: versions.index(first[0]) + 1]
        chosen = [v for v in versions if v in newer or v.created_at >= first[0].created_at]
    recalled = incidents.recall(project, name, chosen, who, why)
    if not recalled:
        return f"{name}: that is already recalled."
    frozen = project.standing().frozen.keys() & project.lineage.below([name])
    below = counted(len(frozen), "layer")
    return f"{name}: recalled {', '.join(recalled)}, which freezes {below} below it."


def accept(project: Project, name: str, *, who: str, why: str = "") -> str:
    project.layer(name)
    with project.ledger.write() as records:
        standing = project.standing(books=records.books(project.lineage.layers))
        judged = standing.books.judged.get(name)
        refused = judged and judged.outcome in (Outcome.REJECTED, Outcome.UNREADABLE)
        obstacle = _obstacle(records, judged) if judged and refused else None
        if judged and refused and not obstacle:
            _vouch(records, judged, who, why)
            what = "delivery" if judged.arrival_id else "build"
            outcome = f"accepted the latest {what} despite {judged.cause}"
        elif versions := _mistaken(records, standing, name):
            for version in versions:
                records.add(
                    Decision(layer=name, ruling=Ruling.REINSTATE, subject=version, who=who, why=why)
                )
                passed = (
                    Judgement.version == version,
                    Judgement.outcome == Outcome.PASSED,
                    ~Judgement.audit,
                )
                if records.history(
                    Judgement,
                    name,
                    Judgement.version == version,
                    Judgement.audit,
                    Judgement.outcome == Outcome.REJECTED,
                ):
                    _vouch(records, records.history(Judgement, name, *passed, most=1)[0], who, why)
            outcome = f"undid the recall of {', '.join(versions)}"
        elif obstacle:
            raise ConfigError(f"{name} cannot be accepted. {obstacle}")
        else:
            raise ConfigError(f"{name} has no rejection to accept and no recall to undo.")
        _note(records, name, outcome, who, why)
    incidents.settle(project)
    return f"{name}: {outcome}."


def _obstacle(records: Records, judged: Judgement) -> str | None:
    stored = records.judgement(judged.id).report
    if stored is None:
        return judged.message
    return (
        " ".join(r.message for r in Report.from_dict(stored).failures if not r.acceptable) or None
    )


def _vouch(records: Records, judged: Judgement, who: str, why: str) -> None:
    subject = (
        f"arrival {judged.arrival_id}" if judged.arrival_id else f"build {judged.terms.split()[0]}"
    )
    records.add(
        Decision(layer=judged.layer, ruling=Ruling.ACCEPT, subject=subject, who=who, why=why)
    )


def _mistaken(records: Records, standing: Standing, name: str) -> list[str]:
    """The versions of the latest recall, while it still keeps something from being published."""
    books = standing.books
    served, judged = books.served.get(name), books.judged.get(name)
    held = [
        v
        for v in (served and served.version, judged and judged.version)
        if f"{name}@{v}" in books.recalled
    ]
    recalls = [
        d
        for d in records.history(Decision, name, Decision.ruling == Ruling.RECALL)
        if f"{name}@{d.subject}" in books.recalled
    ]
    latest = next((d for d in recalls if d.subject in held), None)
    if latest is None and recalls and standing.incident(name, Trouble.RECALL):
        latest = recalls[0]
    return [*dict.fromkeys(d.subject for d in recalls if latest and d.detail == latest.detail)]


def _note(records: Records, name: str, what: str, who: str, why: str) -> None:
    for kind in (Trouble.REJECTION, Trouble.RECALL):
        if incident := records.open_incident(name, kind):
            records.note(incident, what[0].upper() + what[1:] + (f": {why}." if why else "."), who)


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
    """Record how the latest delivery is really to be read, and say what that changes."""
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
        earlier = Rulings.on(step, arrival).repairs
        with project.ledger.read() as records:
            rows = records.judgement(judged.id).offending_rows
        if not judged.offending and earlier:
            rows = earlier[-1].rows  # that repair passed the gate and was wrong all the same
        if crs is None and judged.verdict == "undeclared":
            raise ConfigError(f"{name} declares no usable CRS, so the repair needs one.")
        detail = {"crs": crs, "swap_axes": swap_axes, "wrap": wrap}
        decision = Decision(
            layer=name,
            ruling=Ruling.REPAIR,
            subject=arrival.source_hash,
            detail=detail,
            rows=rows,
            who=who,
            why=why,
        )
        last = baseline_for(
            arrival.source_hash, standing.books.served[name] if standing.is_usable(name) else None
        )
        trial = try_delivery(step, layer, arrival, Rulings([*earlier, decision]), last, write=False)
        change, preview = _change(trial, decision, arrival), _preview(trial, decision, judged)
    if not dry_run:
        with project.ledger.write() as records:
            records.add(decision)
            _note(records, name, f"repair: {change}", who, why)
    return f"{name}: {change}.\n{preview}"


def _change(trial: Trial, decision: Decision, arrival: Arrival) -> str:
    detail, total = decision.detail, trial.report.features
    rows = (
        f"{int(unpack_rows(decision.rows).sum()):,} of {counted(total, 'row')}"
        if decision.rows
        else f"all {counted(total, 'row')}"
    )
    steps = [
        *["with x and y swapped"] * detail["swap_axes"],
        *["with longitudes wrapped from 0..360"] * detail["wrap"],
        *([f"as {label(detail['crs'])}"] if detail["crs"] else []),
    ]
    delivery = f"arrival {arrival.number} ({arrival.source_hash[:12]})"
    return f"{rows} of {delivery} will be read {', '.join(steps)}"


def _preview(trial: Trial, decision: Decision, before: Judgement) -> str:
    assert trial.judged is not None
    report, survey = trial.report, trial.judged.seen.survey
    rows = unpack_rows(decision.rows)[: len(survey)] if decision.rows else survey.located
    frame = trial.judged.corrections[-1].frame if decision.rows else survey.frame
    points, lines = survey.probes(rows, 200), []
    if frame and points.size and not report.out_of_domain:
        declared = trial.judged.declared
        if (
            declared
            and before.verdict not in ("undeclared", "out_of_domain")
            and not before.out_of_domain
        ):
            moved = np.median(distances_m(frame.place(points), Frame(declared).place(points)))
            lines.append(f"That moves them by {metres(float(moved))}.")
        lines.append(
            "The layer will span {:.4f}, {:.4f} to {:.4f}, {:.4f}.".format(
                *report.extent or Extent(0, 0, 0, 0)
            )
        )
    verdict = (
        "It will pass the gate."
        if report.passed
        else f"It will still be rejected ({report.reason}). {report.message}"
    )
    return " ".join([*lines, verdict])
