"""Run the pass, and put every check to what it saw."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from pyproj.exceptions import CRSError

from checks import datum
from checks.arrays import Mask
from checks.completeness import judge_completeness
from checks.declaration import Declaration, read_declaration, same_crs
from checks.derivation import typical_size_m
from checks.diagnosis import Cause, Diagnosis, Expectation, diagnose
from checks.explanation import explain, is_conclusive
from checks.extent import Extent
from checks.footprint import Footprint
from checks.frames import Frame, is_placeholder, label
from checks.schema import judge_schema
from checks.survey import Flag
from checks.validity import judge_validity
from checks.verdicts import Check, Result, counted
from checks.wkb import type_name
from resources.errors import DeliveryError
from resources.formats.features import Features
from spatial_assets.gate.report import MOST_LISTED_ROWS, Report
from spatial_assets.gate.stream import Correction, Handling, Pass, stream

Opener = Callable[[], AbstractContextManager[Features]]
"""Gives the same features each time it is called."""


@dataclass(frozen=True)
class Baseline:
    report: Report
    footprint: Footprint | None = None
    """Without one, only counts and columns are compared."""


@dataclass(frozen=True)
class Repair:
    crs: str | None = None
    """None keeps the CRS that the rest is read in."""
    swap_axes: bool = False
    wrap: bool = False
    rows: Mask | None = None


@dataclass(frozen=True)
class Rules:
    crs: str | None = None
    extent: Extent | None = None
    mend: bool = False
    quarantine_up_to: float = 0
    allow_empty: bool = False
    max_loss: float = 0.5
    override: tuple[str, Frame] | None = None
    """A label, and what it really stands for."""
    repairs: Sequence[Repair] = ()
    accepted: bool = False
    baseline: Baseline | None = None
    neighbours: Callable[[], Extent | None] = lambda: None


@dataclass(frozen=True)
class Judged:
    report: Report
    seen: Pass
    """The pass over every row, before any was set aside."""
    diagnosis: Diagnosis
    declared: str | None
    corrections: Sequence[Correction] = field(default_factory=list)

    @property
    def offenders(self) -> Mask:
        """The rows that fail the CRS or the validity check."""
        return self.misplaced | self.seen.survey.flagged(Flag.INVALID)

    @property
    def misplaced(self) -> Mask:
        rows = np.zeros(len(self.seen.survey), bool)
        for finding in self.diagnosis.findings:
            rows |= finding.rows
        return rows


def judge(open_features: Opener, rules: Rules, folder: Path, *, write: bool = True) -> Judged:
    with open_features() as features:
        try:
            declaration, corrections, overridden = _reading(features, rules)
        except CRSError as error:
            raise DeliveryError(f"Its CRS cannot be parsed: {error}") from None
        handling = Handling(declaration.frame, corrections, rules.extent, rules.mend, write=write)
        seen = stream(features, handling, folder)
    baseline, frame = rules.baseline, declaration.frame
    known = (baseline and baseline.report.read_as, rules.crs, overridden and features.crs)
    expectation = Expectation(
        rules.extent,
        baseline.footprint if baseline else None,
        rules.neighbours,
        familiar=tuple(crs for crs in known if crs and not crs.startswith("custom")),
        accepted=rules.accepted,
    )
    diagnosis = diagnose(seen.survey, declaration, expectation)
    judged = Judged(Report([], seen.tally), seen, diagnosis, features.crs, corrections)
    position = explain(diagnosis, seen.survey, declaration)
    if overridden and frame and _override_is_spent(diagnosis, features.crs or "", frame):
        advice = (
            " The publisher seems to have mended the export: remove `override` from layers.yaml."
        )
        position = replace(position, message=position.message + advice)
    validity = judge_validity(
        features=seen.tally.read,
        failures=seen.survey.count(Flag.INVALID),
        repaired=seen.survey.count(Flag.MENDED),
        examples=seen.flaws,
        mending=rules.mend,
    )

    kept, offenders = seen, judged.offenders
    whole = any(finding.cause is Cause.DECLARATION for finding in diagnosis.findings)
    if not whole and 0 < offenders.sum() <= rules.quarantine_up_to * len(offenders) + 1e-9:
        with open_features() as again:
            kept = stream(again, replace(handling, set_aside=offenders), folder)
        position, validity = map(_set_aside, (position, validity))

    last = baseline.report if baseline and not rules.accepted else None
    completeness = judge_completeness(
        kept.tally,
        last.tally if last else None,
        allow_empty=rules.allow_empty or rules.accepted,
        max_loss=rules.max_loss,
    )
    # An empty GeoJSON file has no columns either, and `allow_empty` has spoken for that.
    schema = judge_schema(kept.columns, last.columns if last and kept.tally.read else None)
    report = _report([position, validity, completeness, schema], judged, kept, features)
    warnings = [*_warnings(report, rules, overridden=overridden), *report.warnings]
    return replace(judged, report=replace(report, warnings=warnings))


def _reading(features: Features, rules: Rules) -> tuple[Declaration, list[Correction], bool]:
    """How the rows are to be read, and whether `override` had a part in that."""
    declaration = read_declaration(features.crs, assumed=features.assumed, promised=rules.crs)
    overridden = bool(rules.override and features.crs and same_crs(features.crs, rules.override[0]))
    if rules.override and overridden:
        declaration = Declaration(rules.override[1])
    corrections: list[Correction] = []
    for repair in rules.repairs:
        if crs := repair.crs or (declaration.frame and declaration.frame.crs):
            frame = Frame(crs, repair.swap_axes, repair.wrap)
            if repair.rows is None:
                declaration, corrections = Declaration(frame), []
            else:
                corrections.append(Correction(frame, repair.rows))
    return declaration, corrections, overridden


def _override_is_spent(diagnosis: Diagnosis, declared: str, frame: Frame) -> bool:
    best = diagnosis.candidates[0] if diagnosis.candidates else None
    return bool(
        best and not best.swap_axes and same_crs(best.crs, declared) and frame != Frame(declared)
    )


def _set_aside(result: Result) -> Result:
    if result.passed:
        return result
    return Result(result.check, True, f"Set aside under `quarantine_up_to`: {result.message}")


def _numbered(rows: Mask) -> list[int]:
    return [int(row) + 1 for row in np.flatnonzero(rows)[:MOST_LISTED_ROWS]]


def _report(checks: list[Result], judged: Judged, kept: Pass, features: Features) -> Report:
    survey, diagnosis, declared = judged.seen.survey, judged.diagnosis, features.crs
    frame, first = survey.frame, diagnosis.findings[0] if diagnosis.findings else None
    footprint = kept.survey.footprint
    transformation = None
    if frame and footprint.extent:
        probes = survey.sample_rows[~judged.misplaced[survey.sample_rows]]
        transformation = datum.transformation(
            frame, np.asarray(survey.firsts[:, probes]), footprint.extent
        )
    west, south, east, north = survey.bounds[:, 0].tolist()
    return Report(
        checks,
        kept.tally,
        verdict=diagnosis.verdict,
        declared_crs=label(declared) if declared and not is_placeholder(declared) else None,
        read_as=label(frame.crs) if frame else None,
        bounds=(west, south, east, north) if np.isfinite(survey.bounds).all() else None,
        extent=footprint.extent,
        offending=diagnosis.offending,
        offending_rows=_numbered(judged.misplaced) if first else [],
        out_of_domain=survey.count(Flag.IMPOSSIBLE),
        outside_expected=diagnosis.outside_expected,
        sustained=diagnosis.sustained,
        cause=first.cause if first else None,
        candidates=diagnosis.candidates,
        conclusive=bool(first and is_conclusive(first, survey)),
        invalid=survey.count(Flag.INVALID),
        repaired=kept.survey.count(Flag.MENDED),
        repaired_rows=_numbered(kept.survey.flagged(Flag.MENDED)),
        columns=kept.columns,
        geometry_types=sorted(map(type_name, kept.types)),
        transformation=transformation,
        heights=datum.heights(declared) if declared else None,
        typical_size_m=typical_size_m(footprint.sketch),
        notes=_notes(judged, kept, features),
    )


def _notes(judged: Judged, kept: Pass, features: Features) -> list[str]:
    notes, frame = list(features.notes), kept.survey.frame
    if frame and features.assumed and frame == Frame(features.crs or ""):
        notes.append("No CRS is declared, so WGS 84 was assumed, as is the rule for this format.")
    if kept.had_curves:
        notes.append("Curves were linearised in the source CRS.")
    for flag, what in (
        (Flag.DENSIFIED, "had long edges densified"),
        (Flag.SPLIT, "had to be split at the antimeridian"),
    ):
        if count := kept.survey.count(flag):
            notes.append(f"{counted(count)} {what}.")
    notes += [
        f"{counted(int(c.rows.sum()), 'row')} repaired as {label(c.frame.crs)}."
        for c in judged.corrections
    ]
    return notes


def _warnings(report: Report, rules: Rules, *, overridden: bool) -> list[str]:
    warnings = []
    before = (
        rules.baseline.report.declared_crs if rules.baseline and rules.baseline.footprint else None
    )
    crs_passed = next(result.passed for result in report.checks if result.check is Check.CRS)
    if crs_passed and before and report.declared_crs and before != report.declared_crs:
        warnings.append(f"The declared CRS changed from {before} to {report.declared_crs}.")
    if rules.override and not overridden:
        warnings.append(
            f"`override` is for {label(rules.override[0])}, which this delivery does not declare. "
            "If the publisher has mended the export, remove it from layers.yaml."
        )
    if report.transformation and report.transformation.ballpark:
        warnings.append("PROJ has no datum shift for this place, so none was applied.")
    return warnings
