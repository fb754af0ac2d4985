"""Read a version's delivery again, by the recipe and the waivers that it passed with."""

from dataclasses import replace

from checks.core.report import Report
from checks.crs.footprint import NOWHERE
from checks.crs.grids import Pins
from checks.geography.place import Place
from resources.errors import DeliveryError
from resources.formats import footprints
from resources.ledger.tables import Decision, Version
from spatial_assets.gate.validation import Validation
from spatial_assets.kinds.base import Materials
from spatial_assets.kinds.source import SourceLayer
from spatial_assets.lifecycle.step import Step


def reread(
    step: Step,
    version: Version,
    pins: Pins | None,
    *,
    near: Place | None = None,
    write: bool = False,
    keep_delivered: bool = False,
) -> Validation | None:
    """None if the delivery is lost, or can no longer be read. `extent` and `near` are today's."""
    path = version.source_hash and step.archive.delivery(version.layer, version.source_hash)
    if not path:
        return None
    recipe, report = dict(version.recipe), Report.from_dict(version.report)
    recipe.pop("grids", None)
    with step.project.ledger.read() as records:
        repairs = [records.whole(Decision, n).as_repair() for n in recipe.pop("repairs", ())]
    materials = Materials(
        files=[path],
        text_columns=recipe.pop("text_columns", ()),
        root=step.project.root,
        scratch=step.scratch,
    )
    layer = SourceLayer(source=path.name, **recipe)
    criteria = replace(
        layer.criteria(),
        extent=step.project.layer(version.layer).criteria().extent,
        near=near,
        allow_empty=True,
        repairs=repairs,
        waivers=frozenset(report.waived),
        grids=step.grids(pins),
        keep_delivered=keep_delivered,
    )
    if not report.tally.set_aside:
        criteria = replace(criteria, quarantine_up_to=0)
    elif folder := step.archive.folder(version, footprints.FILES):
        marks = footprints.load(folder, None).firsts[: report.tally.read]
        criteria = replace(
            criteria,
            set_aside=marks == NOWHERE,
            set_aside_without_geometry=report.set_aside_without_geometry,
        )
    try:
        return layer.validation(materials, criteria, step.new_folder(), write=write)
    except DeliveryError:
        return None
