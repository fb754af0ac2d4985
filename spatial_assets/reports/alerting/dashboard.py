"""The Grafana dashboard."""

from dataclasses import dataclass
from typing import Any

from spatial_assets.reports.alerting.alerts import JOB
from spatial_assets.reports.alerting.grafana import FOLDER, PROMETHEUS

# A panel's size in Grafana's grid, which is 24 units wide.
_WIDTH, _HEIGHT = 12, 8
_CHOSEN = 'layer=~"$layer"'


@dataclass(frozen=True)
class Panel:
    """One time-series chart on the dashboard, with its PromQL query."""

    title: str
    description: str
    query: str
    legend: str = "{{layer}}"
    unit: str = "short"


PANELS = (
    Panel(
        "Verdicts over time",
        "Features delivered in the hour before each moment, by verdict.",
        f"sum by (verdict) (increase(crs_validation_total{{{_CHOSEN}}}[1h]))",
        "{{verdict}}",
    ),
    Panel(
        "CRS drift",
        "Refused changes of CRS so far. A total, since a rate would miss the first.",
        f"sum by (layer, expected_srid, observed_srid) (gis_spatial_crs_drift_total{{{_CHOSEN}}})",
        "{{layer}}: {{expected_srid}} to {{observed_srid}}",
    ),
    Panel(
        "Out-of-domain ratio",
        "Share of the latest delivery or build whose numbers cannot belong to its CRS.",
        f"max by (layer) (gis_spatial_coordinate_out_of_domain_ratio{{{_CHOSEN}}})",
        unit="percentunit",
    ),
    Panel(
        "Offending features in the last hour",
        "Less those that were made good, and those that are only outside the extent.",
        f"max by (layer) (spatial_assets_recent_offending_features{{{_CHOSEN}}})",
    ),
    Panel(
        "Open incidents",
        "Empty while all is well.",
        f"max by (layer, kind, cause) (spatial_assets_open_incidents{{{_CHOSEN}}})",
        "{{layer}}: {{kind}} ({{cause}})",
    ),
    Panel(
        "Frozen layers",
        "By the source group whose recall froze them.",
        f"sum by (source_group) (spatial_assets_layer_frozen{{{_CHOSEN}}})",
        "{{source_group}}",
    ),
    Panel(
        "Join match rate",
        "Share of the left rows that found a match in the latest build.",
        f"max by (layer) (spatial_assets_join_match_ratio{{{_CHOSEN}}})",
        unit="percentunit",
    ),
    Panel(
        "Invalid geometries",
        "In the latest delivery or build.",
        f"max by (layer) (spatial_assets_invalid_geometries{{{_CHOSEN}}})",
    ),
    Panel(
        "Freshness of published versions",
        "Time since each layer's present version was published.",
        f"max by (layer) (spatial_assets_published_age_seconds{{{_CHOSEN}}})",
        unit="s",
    ),
    Panel(
        "Freshness of deliveries",
        "Time since each source last delivered, changed or not.",
        f"max by (layer) (spatial_assets_delivery_age_seconds{{{_CHOSEN}}})",
        unit="s",
    ),
)


def dashboard() -> dict[str, Any]:
    """Return the dashboard's JSON model, with its panels and a variable for choosing layers."""
    layer = {
        "type": "query",
        "name": "layer",
        "label": "Layer",
        "datasource": PROMETHEUS,
        "query": "label_values(crs_validation_total, layer)",
        "refresh": 2,  # whenever the time range changes
        "multi": True,
        "includeAll": True,
        "allValue": ".+",
        "current": {"text": "All", "value": "$__all"},
    }
    return {
        "uid": JOB,
        "title": FOLDER,
        "schemaVersion": 39,
        "time": {"from": "now-24h", "to": "now"},
        "refresh": "1m",
        "templating": {"list": [layer]},
        "panels": [_panel(number, panel) for number, panel in enumerate(PANELS)],
    }


def _panel(number: int, panel: Panel) -> dict[str, Any]:
    row, column = divmod(number, 2)
    target = {"refId": "A", "expr": panel.query, "legendFormat": panel.legend}
    drawing = {"lineInterpolation": "stepAfter", "fillOpacity": 10}
    return {
        "id": number + 1,
        "type": "timeseries",
        "title": panel.title,
        "description": panel.description,
        "gridPos": {"x": column * _WIDTH, "y": row * _HEIGHT, "w": _WIDTH, "h": _HEIGHT},
        "datasource": PROMETHEUS,
        "targets": [target | {"datasource": PROMETHEUS}],
        "fieldConfig": {
            "defaults": {"unit": panel.unit, "min": 0, "custom": drawing},
            "overrides": [],
        },
    }
