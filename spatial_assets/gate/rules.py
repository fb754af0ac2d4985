"""What the gate is given, and what it gives back."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

import numpy as np

from checks.crs.footprint import Footprint
from checks.crs.interpretation import Interpretation
from checks.crs.misplacements import Diagnosis
from checks.crs.survey import Flag
from checks.geometry.arrays import Mask
from checks.geometry.extent import Extent
from resources.formats.features import Features
from spatial_assets.gate.collecting import Correction, Pass
from spatial_assets.gate.report import Report

Opener = Callable[[], AbstractContextManager[Features]]
"""Gives the same features each time it is called."""


@dataclass(frozen=True)
class Baseline:
    report: Report
    footprint: Footprint | None = None
    """Without one, only counts and columns are compared."""


@dataclass(frozen=True)
class Repair:
    crs: str | None = None
    """None keeps the CRS that the rest is read in."""
    swap_axes: bool = False
    wrap: bool = False
    rows: Mask | None = None


@dataclass(frozen=True)
class Rules:
    crs: str | None = None
    extent: Extent | None = None
    make_valid: bool = False
    quarantine_up_to: float = 0
    allow_empty: bool = False
    max_loss: float = 0.5
    override: tuple[str, Interpretation] | None = None
    """A label, and what it really stands for."""
    repairs: Sequence[Repair] = ()
    accepted: bool = False
    baseline: Baseline | None = None
    neighbours: Callable[[], Extent | None] = lambda: None


@dataclass(frozen=True)
class Judged:
    report: Report
    seen: Pass
    """The pass over every row, before any was set aside."""
    diagnosis: Diagnosis
    corrections: Sequence[Correction] = field(default_factory=list)

    @property
    def offenders(self) -> Mask:
        """The rows that fail the CRS or the validity check."""
        return self.misplaced | self.seen.survey.flagged(Flag.INVALID)

    @property
    def misplaced(self) -> Mask:
        rows = np.zeros(len(self.seen.survey), bool)
        for finding in self.diagnosis.findings:
            rows |= finding.rows
        return rows
