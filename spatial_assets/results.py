"""The public names that lower packages define. `namesakes.py` may give those other names."""

from checks.core.report import Report
from resources.errors import ConfigError, DeliveryError, FrozenLayerError, SpatialAssetsError

__all__ = ["ConfigError", "DeliveryError", "FrozenLayerError", "Report", "SpatialAssetsError"]
