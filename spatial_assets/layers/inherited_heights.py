"""Work out the height system of a derived layer's Z, from the height systems of its inputs."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import shapely

from spatial_assets.checks.core.report import Report
from spatial_assets.checks.core.survey import Survey
from spatial_assets.geo.geometry.arrays import MAJORITY, Floats, Keys, is_in, spread
from spatial_assets.geo.geometry.wkb import Shapes
from spatial_assets.geo.hashing import combined
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.formats.core.features import GEOMETRY
from spatial_assets.resources.formats.geoparquet import geoparquet
from spatial_assets.wording import listed

PROBES = 2000
# A vertex is recognised to about a metre on the ground, and to a thousandth of its unit in height.
_DECIMALS = (5, 5, 3)


def common_heights(reports: Mapping[str, Report]) -> str | None:
    """Return the heights that these inputs share, or None if any of them does not say.

    Raises:
        ConfigError: Two of them declare different heights.
    """
    names: dict[str | None, list[str]] = {}
    for name, report in reports.items():
        if report.has_heights:
            names.setdefault(report.heights, []).append(name)
    stated = [f"{listed(each)}: {heights}" for heights, each in names.items() if heights]
    if len(stated) > 1:
        raise ConfigError(
            f"Its parts have different heights ({'; '.join(stated)}). Heights are never "
            "converted, so convert or drop them in a Python layer first."
        )
    return next(iter(names)) if len(names) == 1 else None


def passed_on(
    survey: Survey, reports: Mapping[str, Report], files: Mapping[str, Path]
) -> dict[str, Report]:
    """Return the inputs whose vertices a query or a function has passed on with their own Z.

    A function may convert Z. So no input is returned unless most of the result's vertices are found
    unchanged in the inputs.
    """
    vertices = shapely.get_coordinates(survey.sample, include_z=True).T
    vertices = spread(vertices[:, np.isfinite(vertices[2]) & (vertices[2] != 0)], PROBES)
    stated = [name for name, report in reports.items() if report.heights and report.has_heights]
    if not (stated and vertices.size and survey.interpretation):
        return {}

    wanted = np.unique(
        _keys(np.vstack([survey.interpretation.to_lonlat(vertices[:2]), vertices[2]]))
    )
    found = {name: np.zeros(len(wanted), bool) for name in stated}
    for name in stated:
        with geoparquet.read(files[name], columns=()) as features:
            for batch in features.batches:
                shapes = Shapes.scan(batch[GEOMETRY]).geometries()
                keys = _keys(shapely.get_coordinates(shapes, include_z=True).T)
                found[name] |= is_in(wanted, np.sort(keys))

    if np.any([*found.values()], axis=0).mean() <= MAJORITY:
        return {}
    return {name: reports[name] for name in stated if found[name].any()}


def _keys(vertices: Floats) -> Keys:
    rounded = (
        axis.round(decimals) + 0.0 for axis, decimals in zip(vertices, _DECIMALS, strict=True)
    )
    return combined((axis.view(np.uint64) for axis in rounded), vertices.shape[1])
