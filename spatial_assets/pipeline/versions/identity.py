"""Work out the id and the ledger entry of the version that a validation would be published as."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from spatial_assets.checks.core.criteria import rows_digest
from spatial_assets.gate.validation import Validation
from spatial_assets.geo.proj.interpretation import Interpretation, authority_code
from spatial_assets.resources.ledger.tables import VERSION_FORMAT, Arrival, Version
from spatial_assets.resources.storage.digests import digest

ID_LENGTH = 12
_COUNTED_BY_EFFECT = ("crs", "override", "repairs", "invalid", "quarantine_up_to", "grids")


def version_id(validation: Validation, recipe: Mapping[str, Any], origin: object) -> str:
    """Return a version's id, which is a digest of what shaped its rows.

    `origin` is a delivery's hash, or the inputs' versions. A setting counts by what it did, so an
    edit that changes nothing rebuilds nothing below.
    """
    scan, aside, row_repairs = validation.scan, validation.set_aside, validation.row_repairs
    shaped_by = {
        "origin": origin,
        "recipe": {key: value for key, value in recipe.items() if key not in _COUNTED_BY_EFFECT},
        "read as": _canonical(scan.survey.interpretation) if scan else None,
        # The repairs of single rows keep this key, since stored ids were made with it.
        "corrections": [(_canonical(c.interpretation), rows_digest(c.rows)) for c in row_repairs],
        "made valid": validation.report.repaired,
        "set aside": None if aside is None else rows_digest(aside),
    }
    if grids := validation.report.grids:
        shaped_by["grids"] = grids
    return digest(shaped_by)[:ID_LENGTH]


def id_by_content(recipe_id: str, checksum: str | None) -> str:
    """Return the id of a version whose recipe alone does not tell what it holds."""
    return digest({"recipe": recipe_id, "content": checksum})[:ID_LENGTH]


def _canonical(interpretation: Interpretation | None) -> dict[str, Any] | None:
    """Return an interpretation as a dict, with an authority's code for its CRS if there is one."""
    if interpretation is None:
        return None
    crs = authority_code(interpretation.crs) or interpretation.crs
    return asdict(interpretation) | {"crs": crs}


def version_of(
    layer: str, validation: Validation, recipe: dict[str, Any], origin: Arrival | list[Version]
) -> Version:
    """Return the version that a validation would be published as. It is not in the ledger yet.

    `origin` is the arrival of a delivery, or the input versions of a build.
    """
    report, artifact = validation.report, next(validation.folder.glob("data.*"))
    arrival, inputs = (origin, []) if isinstance(origin, Arrival) else (None, origin)
    used = {each.layer: each.version for each in inputs}
    version = version_id(validation, recipe, arrival.source_hash if arrival else used)

    return Version(
        layer=layer,
        version=version,
        stored_format=VERSION_FORMAT,
        artifact=f"versions/{layer}/{version}/{artifact.name}",
        size=artifact.stat().st_size,
        checksums=validation.checksums,
        arrival_id=arrival.id if arrival else None,
        source_hash=arrival.source_hash if arrival else None,
        source_crs=report.read_as,
        inputs=used,
        ancestors=sorted({key for each in inputs for key in (each.key, *each.ancestors)}),
        features=report.tally.written,
        recipe=recipe,
    )
