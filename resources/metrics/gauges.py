"""The gauges, and what each one means."""

from enum import Enum

from prometheus_client.core import GaugeMetricFamily

_LAYER = ("layer", "source_group")


class Gauge(Enum):
    """A gauge, with its name in Prometheus, its help text and the names of its labels."""

    OUT_OF_DOMAIN = (
        "gis_spatial_coordinate_out_of_domain_ratio",
        "Share of the latest delivery or build whose numbers cannot belong to its CRS.",
        ("layer",),
    )
    SUSTAINED = (
        "spatial_assets_failure_sustained",
        "1 if the latest delivery or build fails throughout, and not in stray rows.",
    )
    PUBLISHED_OUT_OF_DOMAIN = (
        "spatial_assets_published_out_of_domain_ratio",
        "Share of the published version that its latest audit found out of domain.",
    )
    DRIFT = (
        "spatial_assets_crs_drift_open",
        "1 while a refused change of CRS blocks the layer.",
        (*_LAYER, "expected_srid", "observed_srid"),
    )
    OFFENDING = (
        "spatial_assets_recent_offending_features",
        "Features that failed the CRS check in the last hour and were not made good.",
    )
    OFFENDING_LIMIT = (
        "spatial_assets_recent_offending_features_limit",
        "The layer's alerts.failures_per_hour.",
    )
    CLEAN_SPELL = (
        "spatial_assets_broken_clean_spell_seconds",
        "How long the source had been clean before its present failure; 0 without one.",
    )
    CLEAN_FOR = ("spatial_assets_clean_for_seconds", "The layer's alerts.clean_for.")
    INCIDENTS = (
        "spatial_assets_open_incidents",
        "Open incidents.",
        (*_LAYER, "kind", "cause"),
    )
    FROZEN = ("spatial_assets_layer_frozen", "1 if it is recalled, contaminated or at risk.")
    CONTAMINATED = (
        "spatial_assets_layer_contaminated",
        "1 if its published version descends from a recalled one.",
    )
    BLAST_RADIUS = (
        "spatial_assets_blast_radius_layers",
        "Layers that are frozen because a version of this one was recalled.",
    )
    MATCH_RATE = (
        "spatial_assets_join_match_ratio",
        "Share of the left rows that found a match in the latest build.",
    )
    INVALID = (
        "spatial_assets_invalid_geometries",
        "Invalid geometries in the latest delivery or build.",
    )
    CONTENT = (
        "spatial_assets_content_mistakes",
        "Mistakes of one kind for which the content check has stopped the latest delivery.",
        (*_LAYER, "kind"),
    )
    VERSION_AGE = (
        "spatial_assets_published_age_seconds",
        "Time since the present version was published.",
    )
    DELIVERY_AGE = ("spatial_assets_delivery_age_seconds", "Time since the latest delivery.")
    EXPECTED_EVERY = ("spatial_assets_expected_every_seconds", "The layer's expected_every.")
    ATTEMPTS = (
        "spatial_assets_unfinished_refreshes",
        "Refreshes begun since one last ended. More than 1 means that they are dying.",
    )
    DECLARED = (
        "spatial_assets_declared_crs_info",
        "The CRS declared by the delivery or build that is in trouble, or else by the latest.",
        (*_LAYER, "declared_crs"),
    )
    BOUNDS = (
        "spatial_assets_coordinate_bound",
        "The range of that delivery's or build's numbers, in its own units; NaN if unknown.",
        (*_LAYER, "edge"),
    )

    def __init__(self, metric: str, meaning: str, labels: tuple[str, ...] = _LAYER) -> None:
        self.metric, self.meaning, self.labels = metric, meaning, labels

    def family(self) -> GaugeMetricFamily:
        """Return an empty metric family for this gauge, to which readings can be added."""
        return GaugeMetricFamily(self.metric, self.meaning, labels=self.labels)
