from functools import partial
from itertools import count

import pytest

from spatial_assets.checks.core.criteria import Criteria
from spatial_assets.checks.registry import standard_checks
from spatial_assets.demo import town
from spatial_assets.gate.request import GateRequest
from spatial_assets.gate.validation import validate
from spatial_assets.resources.diff.artifact import Artifact
from spatial_assets.resources.formats.core.features import ReadOptions
from spatial_assets.resources.formats.reading import open_features


@pytest.fixture
def published(tmp_path):
    """Gives the artifact that the gate makes of a frame, delivered in a file with this suffix."""
    numbers = count()

    def published(frame, suffix=".parquet"):
        folder = tmp_path / str(next(numbers))
        opener = partial(open_features, town.deliver(frame, folder / f"a{suffix}"), ReadOptions())
        report = validate(GateRequest(opener, standard_checks(), Criteria(), folder / "out")).report
        return Artifact(folder / "out" / "data.parquet", report)

    return published
