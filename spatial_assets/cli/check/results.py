"""What `check` says of one file or source, whether or not it could be read."""

from dataclasses import dataclass
from typing import Any

from spatial_assets.checks.core.report import Report

UNREADABLE = "unreadable"


@dataclass(frozen=True)
class CheckResult:
    """The outcome of checking one file or source."""

    name: str
    file: str
    layer: str | None
    report: Report | None = None
    """The gate's report, or None if the data could not be read."""
    reason: str | None = UNREADABLE
    """Why the check failed, in a word, or None if it passed.

    In a project the reason may be a recall, which no report shows.
    """
    message: str = ""

    @property
    def passed(self) -> bool:
        """Whether the data was read, and nothing rejected it."""
        return self.reason is None

    def to_dict(self) -> dict[str, Any]:
        """Return the result as `check --json` prints it."""
        origin = {"file": self.file} | ({"layer": self.layer} if self.layer else {})
        details = self.report.to_dict() if self.report else {"verdict": self.reason}
        return origin | details | {"passed": self.passed, "message": self.message}
