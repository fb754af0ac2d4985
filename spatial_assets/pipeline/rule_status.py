"""Which of its layer's present rules a published version has met."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from spatial_assets.checks.core.report import Report
from spatial_assets.layers.rules.base import KEY
from spatial_assets.pipeline.project import Project
from spatial_assets.resources.ledger.tables import Version
from spatial_assets.wording import listed


class RuleStatus(NamedTuple):
    unmet: list[str]
    """Those that were added or edited since it last passed."""
    warnings: dict[str, str]

    @property
    def sentences(self) -> list[str]:
        warnings = [f"Warning: {each}" for each in self.warnings.values()]
        if not self.unmet:
            return warnings
        noun = "rule" if len(self.unmet) == 1 else "rules"
        return [
            f"The published version has not met the {noun} {listed(self.unmet)} yet.",
            *warnings,
        ]


def rule_status(project: Project, version: Version | None) -> RuleStatus:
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
    return {**({KEY: settings[KEY]} if KEY in settings else {}), **settings.get("rules", {})}
