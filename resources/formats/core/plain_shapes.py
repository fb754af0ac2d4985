"""A column of WKB as shapes with straight edges."""

import pyarrow as pa

from spatial_assets.geo.geometry.wkb import NotPlainError, Shapes, TooDeepError
from spatial_assets.resources.errors import DeliveryError
from spatial_assets.resources.formats.core.features import too_deep


def plain_shapes(wkb: pa.Array) -> tuple[Shapes, bool]:
    """Return a WKB column as shapes with straight edges, and whether any had curves."""
    try:
        return Shapes.scan(wkb), False
    except TooDeepError:
        raise too_deep() from None
    except NotPlainError:
        from spatial_assets.resources.formats.core.curves import straightened

        plain = [straightened(value) if value else (None, False) for value in wkb.to_pylist()]
    had_curves = any(was_curved for _, was_curved in plain)
    try:
        return Shapes.scan(pa.array([value for value, _ in plain], pa.binary())), had_curves
    except NotPlainError:
        raise DeliveryError(
            "A geometry collection holds surfaces of a kind that cannot be published."
        ) from None
