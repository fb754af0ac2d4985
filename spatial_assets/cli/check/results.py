"""What `check` says of one file or source, whether or not it could be read."""

from dataclasses import dataclass
from typing import Any

from spatial_assets.checks.core.report import Report

UNREADABLE = "unreadable"


@dataclass(frozen=True)
class CheckResult:
    name: str
    file: str
    layer: str | None
    report: Report | None = None
    """None if it could not be read."""
    reason: str | None = UNREADABLE
    """In a word, why it failed. In a project that may be a recall, which no report shows."""
    message: str = ""

    @property
    def passed(self) -> bool:
        return self.reason is None

    def to_dict(self) -> dict[str, Any]:
        origin = {"file": self.file} | ({"layer": self.layer} if self.layer else {})
        details = self.report.to_dict() if self.report else {"verdict": UNREADABLE}
        return origin | details | {"passed": self.passed, "message": self.message}
