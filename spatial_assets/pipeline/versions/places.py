"""Find the place that a layer's `near` names."""

from spatial_assets.checks.core.report import Report
from spatial_assets.geo.places.place import Place
from spatial_assets.layers.base import FeatureLayer
from spatial_assets.layers.settings.values import parsed
from spatial_assets.pipeline.project import Project
from spatial_assets.resources.ledger.tables import ValidationRecord


def place_of(project: Project, name: str) -> Place | None:
    """Return the place that a layer's `near` names, or None if the layer has no `near`.

    The place is looked up once, and then taken from the latest report until `near` is edited.
    """
    layer = project.layer(name)
    if not isinstance(layer, FeatureLayer) or layer.near is None:
        return None
    with project.ledger.read() as records:
        judged = ~ValidationRecord.audit, ValidationRecord.verdict.is_not(None)
        last = records.latest(ValidationRecord, name, *judged)
        stored = records.whole(ValidationRecord, last.id).report if last else None
    known = Report.from_dict(stored).near if stored else None
    if known and known.asked == layer.near:
        return known
    from spatial_assets.geo.places.gazetteer import find_place

    return parsed("near", find_place, layer.near)
