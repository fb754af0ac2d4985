"""Give a layer's rules what they need of other layers.

A layer that a rule names is a reference layer. It is validated first, but is no ancestor.
"""

from collections.abc import Sequence
from functools import partial

from spatial_assets.checks.core.report import Report
from spatial_assets.gate.validation import Validation
from spatial_assets.layers.rules.context import Inherited, ReferenceLayer, RuleInputs
from spatial_assets.pipeline.step import LayerView
from spatial_assets.pipeline.versions.delivered import as_delivered, in_common_crs
from spatial_assets.planner.states import frozen_assets
from spatial_assets.resources.errors import ConfigError, FrozenLayerError
from spatial_assets.resources.formats.artifacts.delivered import concatenated
from spatial_assets.resources.formats.artifacts.row_keys import RowFinder
from spatial_assets.resources.ledger.tables import Version


def rule_inputs(view: LayerView, inputs: Sequence[Version] = ()) -> RuleInputs:
    """Return the functions by which rules reach reference layers and geometry as delivered.

    `inputs` are the versions that a derived layer is built from.
    """
    return RuleInputs(partial(_reference_layer, view), partial(_inherited, view, inputs))


def _reference_layer(view: LayerView, name: str) -> ReferenceLayer:
    """Return a reference layer's published version, or refuse if it is unpublished or frozen."""
    if name not in view.ledger.served or name in frozen_assets(view.lineage, view.ledger):
        raise FrozenLayerError(f"{name} has no published version that may be used.")
    version = view.with_report(view.ledger.served[name])
    if not Report.from_dict(version.report).has_geometry:
        raise ConfigError(f"{name} is a table, and has no geometry.")
    return ReferenceLayer(view.archive.artifact(version), partial(as_delivered, view, version))


def _inherited(view: LayerView, inputs: Sequence[Version]) -> Inherited | None:
    """Return the geometry as delivered that a derived layer takes over from its inputs.

    Return None if there is none in one CRS, and for a function's or a query's result, which is
    checked as it was returned.
    """
    givers = [each for each in inputs if each.layer in view.layer.geometry_parents()]
    givers = [*{each.key: each for each in givers}.values()]
    parts = in_common_crs(view, givers) if givers and not view.layer.reprojects else None
    if parts is None:
        return None
    finder = RowFinder.of([view.archive.artifact(each) for each in givers])
    return Inherited(concatenated(parts, view.new_folder()), finder)


def state_stamps(view: LayerView) -> dict[str, str]:
    """Return the stamp of the state of each of the layer's reference layers.

    Take these before a validation, so that a change during it is not taken as seen.
    """
    return {name: view.ledger.state_stamp(name) for name in view.layer.reference_layers}


def rests_on(view: LayerView, validation: Validation, before: dict[str, str]) -> dict[str, str]:
    """Return the reference layers behind a rejection, a warning or rows that were set aside.

    Each comes with its stamp from `before`. When that changes, the layer is validated again.
    """
    rules, checks = view.layer.named_rules, validation.report.checks
    failing = (c.check for c in checks if c.is_warning or validation.findings.get(c.check))
    return {
        name: before[name]
        for rule in failing
        if rule in rules
        for name in rules[rule].reference_layers
    }
