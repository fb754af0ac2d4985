"""Enter a trial in the ledger: as a new published version, or in quarantine."""

import json
import os
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

from checks.frames import label
from checks.verdicts import Check, Verdict
from resources.digests import digest
from resources.errors import FrozenLayerError
from resources.ledger.records import Records
from resources.ledger.tables import Arrival, Judgement, Outcome, Publication, Trouble, Version, now
from spatial_assets.gate.offenders import with_samples
from spatial_assets.gate.scenes import verdict_map
from spatial_assets.lifecycle.step import Step
from spatial_assets.lifecycle.trials import Trial, pack_rows

MAP, OFFENDING = "map.png", "offending.gpkg"
_DRIFTS = (Verdict.CRS_CHANGED, Verdict.OUT_OF_DOMAIN, Verdict.OUT_OF_AREA, Verdict.DISPLACED)


@dataclass(frozen=True)
class Case:
    """What is being judged, and under which terms."""

    terms: str
    baseline: str | None = None
    arrival: Arrival | None = None
    inputs: list[Version] = field(default_factory=list)
    audit: bool = False


def entry(
    step: Step, case: Case, outcome: Outcome, message: str, trial: Trial | None = None
) -> Judgement:
    row = Judgement(
        layer=step.name,
        source_group=step.project.group(step.name),
        arrival_id=case.arrival and case.arrival.id,
        audit=case.audit,
        terms=case.terms,
        baseline=case.baseline,
        outcome=outcome,
        cause=None if outcome is Outcome.PASSED else outcome,
        message=message,
    )
    if trial is None:
        return row
    report = trial.report
    row.report, row.version, row.cause = report.to_dict(), trial.version, report.reason or row.cause
    row.verdict, row.declared_crs, row.sustained = (
        report.verdict,
        report.declared_crs,
        report.sustained,
    )
    row.features, row.offending, row.invalid = report.features, report.offending, report.invalid
    row.out_of_domain, row.outside_expected = report.out_of_domain, report.outside_expected
    row.match_rate = report.match_rate
    row.bounds_minx, row.bounds_miny, row.bounds_maxx, row.bounds_maxy = (
        report.bounds or (None,) * 4
    )
    if trial.judged and 0 < report.offending < report.tally.read - report.tally.without_geometry:
        row.offending_rows = pack_rows(trial.judged.diagnosis.findings[0].rows)
    refused = any(result.check is Check.CRS for result in report.failures)
    if (
        refused
        and report.sustained
        and report.verdict in _DRIFTS
        and not any(c.wrap for c in report.candidates)
    ):
        before = trial.baseline and trial.baseline.report.read_as
        promised = getattr(step.project.layer(step.name), "crs", None)
        row.expected_srid = _srid(label(promised) if promised else before or report.read_as)
        row.observed_srid = _srid(report.candidates[0].crs if report.conclusive else None)
    return row


def _srid(crs: str | None) -> str:
    """Short and bounded, to serve as a metrics label."""
    if crs is None:
        return "unknown"
    return crs.removeprefix("EPSG:") if crs.partition(":")[2].isdigit() else "custom"


def record_unreadable(step: Step, case: Case, message: str) -> None:
    row = entry(step, case, Outcome.UNREADABLE, message)
    row.quarantine = _quarantine(step, case, None)
    with step.ledger.write() as records:
        records.add(row)
        records.report_trouble(step.name, Trouble.REJECTION, Outcome.UNREADABLE, message)


def record(step: Step, case: Case, trial: Trial) -> None:
    """Publish it if it passed. The ledger's commit is the moment of publication."""
    quarantine = None
    if trial.judged:
        (trial.folder / MAP).write_bytes(verdict_map(trial.judged, trial.baseline))
    if not trial.report.passed or trial.report.tally.set_aside:
        trial = _with_offenders(step, trial)
        quarantine = _quarantine(step, case, trial)
    if not trial.report.passed:
        row = entry(step, case, Outcome.REJECTED, trial.report.message, trial)
        row.quarantine = quarantine
        with step.ledger.write() as records:
            _add(records, row)
            records.report_trouble(step.name, Trouble.REJECTION, row.cause or "", row.message)
        return

    version = _catalog_entry(step, case, trial)
    with step.ledger.read() as records:
        known = records.version(step.name, trial.version)
    if known is None or known.pruned or not step.store.holds(known.artifact):
        step.archive(trial.folder, version.folder)
    step.confirm_lock()
    with step.ledger.write() as records:
        _publish(step, records, case, trial, version, quarantine)


def _publish(
    step: Step, records: Records, case: Case, trial: Trial, version: Version, quarantine: str | None
) -> None:
    # Asked again inside the transaction, for a recall that came while this was being built.
    standing = step.standing(records)
    for source in case.inputs:
        if standing.books.is_tainted(source) or source.layer in standing.frozen:
            raise FrozenLayerError(
                f"Its input {source.layer} was frozen during the build, so nothing was published."
            )
    if any(
        v.reading == version.reading and v.key in standing.books.recalled
        for v in records.versions(step.name)
    ):
        message = f"It would give version {version.version} again, which was recalled."
        seen = case.arrival is None or records.history(
            Judgement,
            step.name,
            Judgement.arrival_id == case.arrival.id,
            Judgement.outcome == Outcome.PASSED,
        )
        _add(records, entry(step, case, Outcome.RECALLED, message, trial))
        if seen:
            records.close(step.name, Trouble.REJECTION, "the recall covers it")
        else:
            records.report_trouble(step.name, Trouble.REJECTION, Outcome.RECALLED, message)
        return
    known = records.version(step.name, version.version) or records.add(version)
    known.pruned = False
    row = entry(step, case, Outcome.PASSED, trial.report.message, trial)
    row.quarantine = quarantine
    _add(records, row)
    served = standing.books.served.get(step.name)
    if served is None or served.version != version.version:
        records.add(Publication(layer=step.name, version=version.version))
    records.close(step.name, Trouble.REJECTION, f"version {version.version} passed the gate")


def _add(records: Records, row: Judgement) -> None:
    same = Judgement.arrival_id == row.arrival_id
    row.counted = row.arrival_id is not None and not records.history(
        Judgement, row.layer, same, Judgement.counted
    )
    records.add(row)


def _catalog_entry(step: Step, case: Case, trial: Trial) -> Version:
    artifact = next(trial.folder.glob("data.*")).name
    return Version(
        layer=step.name,
        version=trial.version,
        reading=trial.reading,
        artifact=f"versions/{step.name}/{trial.version}/{artifact}",
        arrival_id=case.arrival and case.arrival.id,
        source_hash=case.arrival and case.arrival.source_hash,
        source_crs=trial.report.read_as,
        inputs={source.layer: source.version for source in case.inputs},
        ancestors=sorted(
            {key for source in case.inputs for key in (source.key, *source.ancestors)}
        ),
        features=trial.report.tally.written,
        report=trial.report.to_dict(),
        recipe=trial.recipe,
        created_at=now(),
    )


def _held(step: Step) -> Path:
    (step.scratch / "quarantine").mkdir(exist_ok=True)
    return step.scratch / "quarantine"


def _with_offenders(step: Step, trial: Trial) -> Trial:
    if trial.judged is None or trial.opener is None:
        return trial
    judged = replace(trial.judged, report=trial.report)
    return replace(
        trial,
        report=with_samples(trial.opener, judged, trial.folder, _held(step) / OFFENDING).report,
    )


def _quarantine(step: Step, case: Case, trial: Trial | None) -> str:
    folder = _held(step)
    if case.arrival:
        shutil.copytree(step.fetch(case.arrival.folder), folder / "delivery", copy_function=_link)
    if trial:
        (folder / "report.json").write_text(json.dumps(trial.report.to_dict(), indent=2))
        built = [] if case.arrival or trial.report.passed else trial.folder.glob("data.*")
        for file in (*trial.folder.glob(MAP), *built):
            _link(file, folder / file.name)
    title = f"arrival-{case.arrival.number}" if case.arrival else "build"
    key = f"quarantine/{step.name}/{title}-{digest(case.terms, case.baseline)[:8]}"
    step.archive(folder, key)
    return key


def _link(source: str | Path, target: str | Path) -> None:
    """A second name costs no space. Not every file system offers one."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
