"""Put a layer's delivery, build or published version through the gate."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from checks.crs.footprint import Footprint
from checks.crs.interpretation import Interpretation
from checks.geometry.arrays import Mask
from checks.geometry.extent import Extent
from resources.digests import digest
from resources.formats.features import ReadOptions
from resources.formats.reading import open_features
from resources.ledger.tables import Arrival, Decision, DecisionKind, Version
from spatial_assets.config import FeatureLayer, SourceLayer
from spatial_assets.gate import footprints
from spatial_assets.gate.judging import judge
from spatial_assets.gate.report import Report
from spatial_assets.gate.rules import Baseline, Judged, Opener, Repair, Rules
from spatial_assets.lifecycle.step import Step

MAP = "map.png"
# What shaped a version, as opposed to what merely judged it.
SHAPING = {"layer", "encoding", "invalid", "quarantine_up_to", "override", "crs"}


_NO_MARKS = np.empty(0, np.uint64)


@dataclass(frozen=True)
class Case:
    """What is being judged, and under which terms."""

    terms: str
    baseline: str | None = None
    arrival: Arrival | None = None
    inputs: list[Version] = field(default_factory=list)
    audit: bool = False


@dataclass(frozen=True)
class Trial:
    """Something that has been judged, and what it would be published as."""

    report: Report
    folder: Path
    reading: str
    version: str
    judged: Judged | None = None
    """None for a tile set, which has no rows of its own."""
    opener: Opener | None = None
    baseline: Baseline | None = None
    recipe: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Rulings:
    """A person's decisions on one arrival."""

    repairs: Sequence[Decision] = ()
    accepted: bool = False

    @classmethod
    def on(cls, step: Step, arrival: Arrival) -> "Rulings":
        with step.ledger.read() as records:
            repairs = records.decisions(step.name, DecisionKind.REPAIR, arrival.source_hash)
            accepts = records.decisions(step.name, DecisionKind.ACCEPT, f"arrival {arrival.id}")
        # What was accepted was the delivery as it then stood, not what a later repair makes of it.
        return cls(
            repairs, bool(accepts) and accepts[-1].id > max((r.id for r in repairs), default=0)
        )


def pack_rows(rows: Mask) -> bytes:
    return zlib.compress(np.packbits(rows).tobytes())


def unpack_rows(packed: bytes) -> Mask:
    return np.unpackbits(np.frombuffer(zlib.decompress(packed), np.uint8)).astype(bool)


def rules_of(layer: FeatureLayer, *, accepted: bool, baseline: Baseline | None) -> Rules:
    return Rules(
        extent=layer.extent,
        make_valid=layer.invalid == "repair",
        quarantine_up_to=layer.quarantine_up_to,
        allow_empty=layer.allow_empty,
        max_loss=layer.max_loss,
        accepted=accepted,
        baseline=baseline,
    )


def trial_of(
    reading: str, opener: Opener, rules: Rules, folder: Path, *, write: bool = True
) -> Trial:
    judged = judge(opener, rules, folder, write=write)
    report = judged.report
    aside = pack_rows(judged.offenders) if report.tally.set_aside else None
    version = digest(reading, report.repaired, aside)[:12]
    return Trial(report, folder, reading, version, judged, opener, rules.baseline)


def try_delivery(
    step: Step,
    layer: SourceLayer,
    arrival: Arrival,
    rulings: Rulings,
    last: Version | None,
    *,
    write: bool = True,
) -> Trial:
    path = step.fetch(arrival.folder) / arrival.file_name
    opener = partial(
        open_features, path, ReadOptions.of(layer.layer, layer.encoding, layer.crs), step.scratch
    )
    override = layer.override
    rules = replace(
        rules_of(layer, accepted=rulings.accepted, baseline=_baseline(step, last)),
        crs=layer.crs,
        override=(
            override.declared,
            Interpretation(override.actual, override.swap_axes, override.wrap),
        )
        if override
        else None,
        repairs=[
            Repair(**r.detail, rows=unpack_rows(r.rows) if r.rows else None)
            for r in rulings.repairs
        ],
        neighbours=partial(_neighbours, step),
    )
    trial = trial_of("", opener, rules, step.scratch / "version", write=write)
    assert trial.judged is not None
    # Only what changed the outcome counts: editing `extent` must not launder a recalled version.
    interpretation = trial.judged.seen.survey.interpretation
    corrections = [(c.interpretation, pack_rows(c.rows)) for c in trial.judged.corrections]
    crs = trial.report.read_as or ""
    placement = interpretation and (
        interpretation.crs if crs.startswith("custom") else crs,
        interpretation.swap_axes,
        interpretation.wrap,
    )
    encoding = None if layer.encoding == "utf-8" else layer.encoding
    reading = digest(arrival.source_hash, layer.layer, encoding, placement, corrections)
    recipe = layer.model_dump(include=SHAPING, mode="json") | {
        "repairs": [r.id for r in rulings.repairs]
    }
    return replace(
        trial,
        reading=reading,
        version=digest(reading, layer.encoding, trial.version)[:12],
        recipe=recipe,
    )


def _baseline(step: Step, last: Version | None) -> Baseline | None:
    if last is None:
        return None
    report = Report.from_dict(step.version(last.version).report)
    keys = [
        f"{last.folder}/{name}"
        for name in (footprints.FIRSTS, footprints.CENTRES, footprints.SKETCH)
    ]
    if not all(map(step.store.holds, keys)):
        # Without its marks, its extent still shows a layer that has left its place.
        return Baseline(report, Footprint(_NO_MARKS, _NO_MARKS, report.extent, np.empty(0, object)))
    folder = next(iter({step.fetch(key).parent for key in keys}))
    return Baseline(report, footprints.load(folder, report.extent))


def _neighbours(step: Step) -> Extent | None:
    """Round the project's other sources, as published or as expected."""
    books, others = step.ledger.books(), step.project.sources.keys() - {step.name}
    extents = [getattr(step.project.layer(name), "extent", None) for name in others]
    with step.ledger.read() as records:
        for served in (books.served[name] for name in sorted(others & books.served.keys())[:50]):
            version = records.version(served.layer, served.version)
            if version and not books.is_tainted(version) and version.report["extent"]:
                extents.append(Extent(*version.report["extent"]))
    # A world-wide backdrop says nothing of where the project is.
    boxes = [extent.as_bounds() for extent in extents if extent and extent.width < 180]
    return Extent.around(np.hstack(boxes)) if boxes else None
