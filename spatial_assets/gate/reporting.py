"""Write up what a pass saw."""

import numpy as np

from checks.crs import datum
from checks.crs.explanation import is_conclusive
from checks.crs.interpretation import Interpretation, is_placeholder, label
from checks.crs.survey import Flag
from checks.derivation import typical_size_m
from checks.geometry.arrays import Mask
from checks.geometry.wkb import type_name
from checks.verdicts import Check, Result, counted
from resources.formats.features import Features
from spatial_assets.gate.collecting import Pass
from spatial_assets.gate.report import MOST_LISTED_ROWS, Report
from spatial_assets.gate.rules import Judged, Rules


def _numbered(rows: Mask) -> list[int]:
    return [int(row) + 1 for row in np.flatnonzero(rows)[:MOST_LISTED_ROWS]]


def report_on(checks: list[Result], judged: Judged, kept: Pass, features: Features) -> Report:
    survey, diagnosis, declared = judged.seen.survey, judged.diagnosis, features.crs
    interpretation, first = (
        survey.interpretation,
        diagnosis.findings[0] if diagnosis.findings else None,
    )
    footprint = kept.survey.footprint
    transformation = None
    if interpretation and footprint.extent:
        sound = survey.sample_rows[~judged.misplaced[survey.sample_rows]]
        probes = sound if len(sound) else survey.sample_rows
        transformation = datum.transformation(
            interpretation, np.asarray(survey.firsts[:, probes]), footprint.extent
        )
    west, south, east, north = survey.bounds[:, 0].tolist()
    return Report(
        checks,
        kept.tally,
        verdict=diagnosis.verdict,
        declared_crs=label(declared) if declared and not is_placeholder(declared) else None,
        read_as=label(interpretation.crs) if interpretation else None,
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
        repaired=kept.survey.count(Flag.MADE_VALID),
        repaired_rows=_numbered(kept.survey.flagged(Flag.MADE_VALID)),
        columns=kept.columns,
        geometry_types=sorted(map(type_name, kept.types)),
        transformation=transformation,
        heights=datum.heights(declared) if declared else None,
        typical_size_m=typical_size_m(footprint.sketch),
        notes=_notes(judged, kept, features),
    )


def _notes(judged: Judged, kept: Pass, features: Features) -> list[str]:
    notes, interpretation = list(features.notes), kept.survey.interpretation
    if interpretation and features.assumed and interpretation == Interpretation(features.crs or ""):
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
        f"{counted(int(c.rows.sum()), 'row')} repaired as {label(c.interpretation.crs)}."
        for c in judged.corrections
    ]
    return notes


def warnings_on(report: Report, rules: Rules, *, overridden: bool) -> list[str]:
    warnings = []
    before = (
        rules.baseline.report.declared_crs if rules.baseline and rules.baseline.footprint else None
    )
    crs_passed = next(result.passed for result in report.checks if result.check is Check.CRS)
    if crs_passed and before and report.declared_crs and before != report.declared_crs:
        warnings.append(f"The declared CRS changed from {before} to {report.declared_crs}.")
    footprint = rules.baseline.footprint if rules.baseline else None
    if footprint and footprint.extent and not len(footprint.firsts):
        warnings.append("The last version's files are gone, so only its extent was compared.")
    if rules.override and not overridden:
        warnings.append(
            f"`override` is for {label(rules.override[0])}, which this delivery does not declare. "
            "If the publisher has mended the export, remove it from layers.yaml."
        )
    if report.transformation and report.transformation.ballpark:
        warnings.append("PROJ has no datum shift for this place, so none was applied.")
    return warnings
