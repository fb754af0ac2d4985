"""What the gate is asked to do."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from spatial_assets.checks.core.check import Check
from spatial_assets.checks.core.criteria import Criteria
from spatial_assets.resources.formats.core.features import Features

Opener = Callable[[], AbstractContextManager[Features]]
"""A function that opens a stream of features. It gives the same features at every call."""


@dataclass(frozen=True)
class GateRequest:
    """Features to put through the gate, with the checks to run and their criteria."""

    open_features: Opener
    checks: Sequence[Check]
    criteria: Criteria
    folder: Path
    """The folder in which the gate leaves its files."""
    write: bool = True
    """Whether the features are also written as GeoParquet. If not, they are only checked."""
