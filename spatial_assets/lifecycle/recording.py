"""Enter a trial in the ledger: as a new published version, or in quarantine."""

from checks.crs.interpretation import label
from checks.verdicts import Check, Verdict
from resources.errors import FrozenLayerError
from resources.ledger.records import Records
from resources.ledger.tables import IncidentKind, Judgement, Outcome, Publication, Version, now
from spatial_assets.gate.scenes import verdict_map
from spatial_assets.lifecycle.quarantine import put_in_quarantine, with_offenders
from spatial_assets.lifecycle.step import Step
from spatial_assets.lifecycle.trials import MAP, Case, Trial, pack_rows

_DRIFTS = (Verdict.CRS_CHANGED, Verdict.OUT_OF_DOMAIN, Verdict.OUT_OF_AREA, Verdict.DISPLACED)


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
    row.quarantine = put_in_quarantine(step, case, None)
    with step.ledger.write() as records:
        records.add(row)
        records.report_incident(step.name, IncidentKind.REJECTION, Outcome.UNREADABLE, message)


def record(step: Step, case: Case, trial: Trial) -> None:
    """Publish it if it passed. The ledger's commit is the moment of publication."""
    quarantine = None
    if trial.judged:
        (trial.folder / MAP).write_bytes(verdict_map(trial.judged, trial.baseline))
    if not trial.report.passed or trial.report.tally.set_aside:
        trial = with_offenders(step, trial)
        quarantine = put_in_quarantine(step, case, trial)
    if not trial.report.passed:
        row = entry(step, case, Outcome.REJECTED, trial.report.message, trial)
        row.quarantine = quarantine
        with step.ledger.write() as records:
            _add(records, row)
            records.report_incident(step.name, IncidentKind.REJECTION, row.cause or "", row.message)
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
    served = standing.books.served.get(step.name)
    if twin := _recalled_twin(step, records, version.reading):
        former = f" as {twin.layer}" * (twin.layer != step.name)
        message = f"It would give version {twin.version} again, which was recalled{former}."
        if case.arrival:  # the very arrival that was recalled is no news
            passed = Judgement.arrival_id == case.arrival.id, Judgement.outcome == Outcome.PASSED
            known_bad = bool(records.history(Judgement, step.name, *passed))
        else:
            known_bad = served is not None and served.reading == version.reading
        _add(records, entry(step, case, Outcome.RECALLED, message, trial))
        if known_bad:
            records.close(step.name, IncidentKind.REJECTION, "the recall covers it")
        else:
            records.report_incident(step.name, IncidentKind.REJECTION, Outcome.RECALLED, message)
        return
    known = records.version(step.name, version.version) or records.add(version)
    known.pruned = False
    row = entry(step, case, Outcome.PASSED, trial.report.message, trial)
    row.quarantine = quarantine
    _add(records, row)
    if served is None or served.version != version.version:
        records.add(Publication(layer=step.name, version=version.version))
    records.close(step.name, IncidentKind.REJECTION, f"version {version.version} passed the gate")


def _recalled_twin(step: Step, records: Records, reading: str) -> Version | None:
    """Of this layer, or of one that is gone and may have been this one under another name."""
    others = step.project.config.layers.keys() - {step.name}
    recalled = (
        records.session.get(Version, (d.layer, d.subject))
        for d in records.standing_recalls()
        if d.layer not in others
    )
    return next((version for version in recalled if version and version.reading == reading), None)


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
