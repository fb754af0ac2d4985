"""The addresses that lead from a message, the report or the Dagster UI to one of the others."""

import json
import os
from dataclasses import dataclass
from urllib.parse import quote

from spatial_assets.pipeline.decisions.commands import UNKNOWN_CRS, Command
from spatial_assets.pipeline.project import Project
from spatial_assets.reports.advice import NextStep

# `dev` sets these for itself and for Dagster's processes. They go before layers.yaml, so that a
# button on a laptop's page cannot make a decision in the production server.
UI_VARIABLE, REPORT_VARIABLE = "SPATIAL_ASSETS_UI_URL", "SPATIAL_ASSETS_REPORT_URL"
_BLANK_CRS = '""  # Fill in the true CRS, such as EPSG:27700.'


@dataclass(frozen=True)
class Links:
    """Where a project's Dagster UI and its report are served, as far as that is known."""

    project: Project

    @property
    def ui(self) -> str | None:
        """The address of the Dagster UI, with no slash at its end."""
        address = os.environ.get(UI_VARIABLE) or self.project.config.ui_url
        return address.rstrip("/") if address else None

    @property
    def report(self) -> str | None:
        """The address of the report's page."""
        return os.environ.get(REPORT_VARIABLE) or self.project.config.report_url

    def launchpad(self, step: NextStep, *, is_in_ui: bool = False) -> str | None:
        """Return the address of the Launchpad with this step filled in, or None if it has no job.

        A link that is shown in the UI itself needs no host.
        """
        command = step.action
        if not (isinstance(command, Command) and command.is_decision and (self.ui or is_in_ui)):
            return None

        fields = {"layer": command.layer, **command.options, "who": "", "why": ""}
        # JSON quotes all text, so that a version such as 12e345678901 is not read as a number.
        lines = ["ops:", f"  {self.project.named(f'record_{command.word}')}:", "    config:"]
        for name, value in fields.items():
            lines.append(
                f"      {name}: {_BLANK_CRS if value == UNKNOWN_CRS else json.dumps(value)}"
            )
        config = quote("\n".join(lines), safe="")
        # Dagster's route `guess` finds the code location that has the job.
        job = self.project.named(f"{command.word}_layer")
        return f"{self.ui or ''}/guess/{job}/playground/setup?config={config}"
