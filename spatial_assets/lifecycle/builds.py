"""Build a derived layer from its inputs' published versions."""

from dataclasses import replace

from checks.completeness import Tally
from checks.derivation import judge_match_rate, judge_size
from checks.verdicts import Check, Result
from resources.digests import digest
from resources.errors import FrozenLayerError
from resources.ledger.tables import DecisionKind, Version
from sensors.standing import Standing
from spatial_assets.config import FeatureLayer, Layer, MatchingLayer, PythonLayer, TilesLayer
from spatial_assets.derive.operations import operation_of
from spatial_assets.gate.report import Report
from spatial_assets.gate.rules import Baseline
from spatial_assets.lifecycle.recording import record
from spatial_assets.lifecycle.sources import stands
from spatial_assets.lifecycle.step import Step
from spatial_assets.lifecycle.trials import Case, Trial, rules_of, trial_of
from spatial_assets.user_code import code_digest

_SHAPING = {"join", "nearest", "measure", "python", "inputs", "tiles", "min_zoom", "max_zoom"}


def update_derived(step: Step, layer: Layer) -> None:
    standing = step.standing()
    inputs = [_input(standing, name) for name in layer.parents]
    code = code_digest(step.project.root, layer.python) if isinstance(layer, PythonLayer) else None
    keys = [version.key for version in inputs]
    reading = digest(layer.model_dump_json(include=_SHAPING, exclude_defaults=True), code, keys)
    with step.ledger.read() as records:
        accepted = bool(records.decisions(step.name, DecisionKind.ACCEPT, f"build {reading}"))
        clean = next(
            (v for v in records.versions(step.name) if not standing.books.is_tainted(v)), None
        )
    last = step.version(clean.version) if clean else None
    case = Case(
        f"{reading} {digest(step.project.rules(step.name), accepted)}",
        last.version if last else None,
        inputs=inputs,
    )
    if stands(step, standing.books.judged.get(step.name), case, standing.books.recalled):
        return
    if isinstance(layer, TilesLayer):
        trial = _tiles(step, layer, inputs, reading)
    else:
        assert isinstance(layer, FeatureLayer)
        trial = _features(
            step, layer, inputs, reading, None if accepted else last, accepted=accepted
        )
    record(step, case, trial)


def _input(standing: Standing, name: str) -> Version:
    if name in standing.frozen:
        raise FrozenLayerError(f"Its input {name} is {standing.frozen[name].replace('_', ' ')}.")
    if name not in standing.books.served:
        raise FrozenLayerError(f"Its input {name} has no published version yet.")
    return standing.books.served[name]


def _features(
    step: Step,
    layer: FeatureLayer,
    inputs: list[Version],
    reading: str,
    last: Version | None,
    *,
    accepted: bool,
) -> Trial:
    operation = operation_of(
        layer, [step.fetch(version.artifact) for version in inputs], step.project.root
    )
    before = Report.from_dict(last.report) if last else None
    # A built-in's rows and columns follow from its inputs, where a person has already had a say.
    own_shape = isinstance(layer, PythonLayer)
    rules = rules_of(
        layer, accepted=accepted, baseline=Baseline(before) if before and own_shape else None
    )
    if not own_shape or not all(version.features for version in inputs):
        rules = replace(rules, allow_empty=True)
    trial = trial_of(reading, operation.open, rules, step.scratch / "version")
    checks = list(trial.report.checks)
    if (
        before
        and own_shape
        and (odd := judge_size(trial.report.typical_size_m, before.typical_size_m))
    ):
        checks = [
            odd if result.check is odd.check and result.passed else result for result in checks
        ]
    rate = operation.match_rate() if all(version.features for version in inputs) else None
    if isinstance(layer, MatchingLayer):
        changed = [v.layer for v in inputs if last and last.inputs.get(v.layer) != v.version]
        allow_empty = layer.allow_empty or accepted
        checks.append(
            judge_match_rate(
                rate,
                before.match_rate if before else None,
                [*dict.fromkeys(changed)],
                allow_empty=allow_empty,
                max_drop=layer.max_match_drop,
            )
        )
    return replace(trial, report=replace(trial.report, checks=checks, match_rate=rate))


def _tiles(step: Step, layer: TilesLayer, inputs: list[Version], reading: str) -> Trial:
    from spatial_assets.derive.tiles import build_tiles

    folder = step.scratch / "version"
    folder.mkdir()
    with step.ledger.read() as records:
        reports = {
            v.layer: Report.from_dict(full.report)
            for v in inputs
            if (full := records.version(v.layer, v.version))
        }
    files = {version.layer: step.fetch(version.artifact) for version in inputs}
    written = build_tiles(layer, files, reports, folder / "data.pmtiles")
    missing = [
        name for name, report in reports.items() if report.tally.located and name not in written
    ]
    message = (
        f"No tile holds any feature of {', '.join(missing)}."
        if missing
        else f"The tiles hold {', '.join(written) or 'nothing'}."
    )
    count = sum(report.tally.located for report in reports.values())
    result = Result(Check.COMPLETENESS, not missing, message, acceptable=False)
    return Trial(Report([result], Tally(None, count, count, 0, 0)), folder, reading, reading[:12])
