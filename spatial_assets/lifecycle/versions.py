"""What a version is: its id, and when two are the same."""

import zlib
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from checks.core.criteria import Repair, rows_digest
from checks.crs.interpretation import Interpretation, authority_code
from checks.geometry.arrays import Mask
from resources.digests import checksums, digest
from resources.ledger.tables import Decision, Version
from spatial_assets.gate.validation import Validation

ID_LENGTH = 12
_COUNTED_BY_EFFECT = ("crs", "override", "repairs", "invalid", "quarantine_up_to")


def version_id(validation: Validation, recipe: Mapping[str, Any], origin: object) -> str:
    """`origin` is a delivery's hash or the inputs' versions.

    A setting counts by what it did, so editing one that changes nothing rebuilds nothing below.
    """
    scan, aside = validation.scan, validation.set_aside
    shaped_by = {
        "origin": origin,
        "recipe": {key: value for key, value in recipe.items() if key not in _COUNTED_BY_EFFECT},
        "read as": _canonical(scan.survey.interpretation) if scan else None,
        "corrections": [
            (_canonical(c.interpretation), rows_digest(c.rows)) for c in validation.corrections
        ],
        "made valid": validation.report.repaired,
        "set aside": None if aside is None else rows_digest(aside),
    }
    return digest(shaped_by)[:ID_LENGTH]


def new_version(
    layer: str, validation: Validation, recipe: dict[str, Any], **columns: Any
) -> Version:
    report, artifact = validation.report, next(validation.folder.glob("data.*"))
    version = version_id(validation, recipe, columns.get("source_hash") or columns["inputs"])
    return Version(
        layer=layer,
        version=version,
        artifact=f"versions/{layer}/{version}/{artifact.name}",
        size=artifact.stat().st_size,
        checksums=checksums(validation.folder),
        source_crs=report.read_as,
        features=report.tally.written,
        report=report.to_dict(),
        recipe=recipe,
        **columns,
    )


def _canonical(interpretation: Interpretation | None) -> dict[str, Any] | None:
    if interpretation is None:
        return None
    return asdict(interpretation) | {
        "crs": authority_code(interpretation.crs) or interpretation.crs
    }


def same_reading(a: Version, b: Version) -> bool:
    """Whether they are one delivery read in one way. Rows set aside or made valid may differ."""

    def reading(version: Version) -> tuple[object, ...]:
        recipe = version.recipe
        settings = recipe.get("layer"), recipe.get("encoding", "utf-8"), recipe.get("override")
        return version.source_hash, version.source_crs, settings, recipe.get("repairs", [])

    return a.source_hash is not None and reading(a) == reading(b)


def pack_rows(rows: Mask) -> bytes:
    return zlib.compress(np.packbits(rows).tobytes())


def as_repair(decision: Decision) -> Repair:
    rows = None
    if decision.rows:
        rows = np.unpackbits(np.frombuffer(zlib.decompress(decision.rows), np.uint8)).astype(bool)
    return Repair(**decision.detail, rows=rows)
