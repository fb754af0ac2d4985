"""Let the checks compare the rows that a pass has written with those of an earlier version."""

from dataclasses import replace
from pathlib import Path

from spatial_assets.checks.core.columns import Column
from spatial_assets.checks.core.comparison import Comparison
from spatial_assets.checks.core.criteria import Baseline, Criteria
from spatial_assets.checks.core.report import Report
from spatial_assets.checks.core.scan import Scan
from spatial_assets.geo.geometry.wkb import type_name
from spatial_assets.resources.diff.artifact import Artifact
from spatial_assets.resources.diff.sampled import SampledComparison, TableComparison


def with_comparisons(scan: Scan, artifact: Path, criteria: Criteria) -> Scan:
    """Return the scan with a `compare` that reads `artifact`, which must have every row."""
    columns, types = [*map(Column.of, scan.attributes)], [*map(type_name, scan.types)]
    new = Artifact(artifact, Report([], scan.tally, columns=columns, geometry_types=types))
    kind = SampledComparison if scan.tally.has_geometry else TableComparison
    made: dict[str, Comparison] = {}

    def compare(version: Baseline) -> Comparison | None:
        path = version.artifact()
        if path is None or not (scan.tally.read and version.report.tally.written):
            return None
        if path not in made:  # two checks compare with the baseline
            made[path] = kind(
                Artifact(Path(path), version.report),
                version.footprint.centres if version.footprint else None,
                new,
                scan.survey.footprint.centres,
                criteria.key,
                criteria.is_volatile,
            )
        return made[path]

    return replace(scan, compare=compare)
