"""Which of its layer's present rules a published version has met."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from spatial_assets.checks.core.report import Report
from spatial_assets.checks.corrections import CorrectionsFit
from spatial_assets.layers.rules.base import KEY
from spatial_assets.pipeline.project import Project
from spatial_assets.resources.ledger.tables import Version
from spatial_assets.wording import listed

CORRECTIONS = CorrectionsFit.name


class RuleStatus(NamedTuple):
    """How a published version stands against its layer's present rules."""

    unmet: list[str]
    """The rules that were added or edited since the version last passed the gate."""
    warnings: dict[str, str]
    """The warnings that the other rules gave at that time, by the rule's name."""

    @property
    def sentences(self) -> list[str]:
        """The unmet rules and the warnings, as sentences for `status`."""
        warnings = [f"Warning: {each}" for each in self.warnings.values()]
        if CORRECTIONS in self.unmet:
            warnings.insert(0, "The published version does not have the present corrections yet.")
        if not (rules := [name for name in self.unmet if name != CORRECTIONS]):
            return warnings
        noun = "rule" if len(rules) == 1 else "rules"
        return [
            f"The published version has not met the {noun} {listed(rules)} yet.",
            *warnings,
        ]


def rule_status(project: Project, version: Version | None) -> RuleStatus:
    """Return the rules that a version has yet to meet, and the warnings that the others gave.

    Both are empty if there is no version.
    """
    if version is None or not project.layer(version.layer).named_rules:
        return RuleStatus([], {})
    with project.ledger.read() as records:
        record = records.last_pass(version)
    then, now = _by_name(record.settings or {}), _by_name(project.settings(version.layer))
    results = Report.from_dict(record.report).checks if record.report else []
    met = {name for name in now if now[name] == then.get(name)}
    warnings = {
        each.check: each.message for each in results if each.is_warning and each.check in met
    }
    return RuleStatus([name for name in now if name not in met], warnings)


def _by_name(settings: Mapping[str, Any]) -> dict[str, object]:
    """Return the settings of each rule by its name, counting `key` and `corrections` as rules."""
    own = {key: settings[key] for key in (KEY, CORRECTIONS) if key in settings}
    return {**own, **settings.get("rules", {})}
