"""Every alert, defined once. The modules beside this one write them out for each tool."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from spatial_assets.resources.metrics.drills import DRILL

JOB = "spatial-assets"
STEWARDSHIP, PLATFORM = "data-stewardship", "platform"
SAME_LAYER = "job, instance, layer"

QUARANTINE = (
    "Keep the data in quarantine and ask the publisher what changed: "
    "`spatial-assets evidence <layer>` writes the report to send. "
    "Do not reproject it to make it fit."
)


class Severity(StrEnum):
    """How urgent an alert is, which decides who is told of it."""

    CRITICAL = "critical"
    PAGE = "page"
    TICKET = "ticket"
    INFO = "info"


PAGING = (Severity.CRITICAL, Severity.PAGE)


class Runbook(StrEnum):
    """The headings of the runbook's sections, to which the alerts link."""

    REJECTED = "A delivery was rejected"
    WRONG = "A published version is wrong"
    EXTENT = "The extent is out of date"
    OVERDUE = "A delivery is overdue"
    FAILING = "A run keeps failing"

    @property
    def anchor(self) -> str:
        """The heading as the fragment of a URL."""
        return self.lower().replace(" ", "-")


@dataclass(frozen=True, kw_only=True)
class Alert:
    """One alert rule, from which the rules for both Prometheus and Grafana are written."""

    name: str
    condition: str
    """PromQL that is empty while all is well, and above 0 otherwise."""
    minutes: int = 0
    """How long the condition must hold before the alert fires."""
    severity: Severity
    summary: str
    action: str = QUARANTINE
    """What to do about the alert. Here and in `summary`, `<name>` stands for a label's value."""
    runbook: Runbook
    reads_exporter: bool = True
    """Whether the condition uses the exporter's metrics, which are absent while it is down."""

    @property
    def pages(self) -> bool:
        """Whether the alert pages someone."""
        return self.severity in PAGING

    @property
    def query(self) -> str:
        """The PromQL to evaluate: the condition, with the label `declared_crs` if it pages."""
        if not self.pages:
            return self.condition
        return (
            f"({self.condition})"
            f" * on ({SAME_LAYER}) group_left (declared_crs) spatial_assets_declared_crs_info"
        )

    @property
    def labels(self) -> dict[str, str]:
        """The labels by which Alertmanager routes the alert: its severity and its team."""
        team = PLATFORM if self.severity is Severity.INFO else STEWARDSHIP
        return {"severity": str(self.severity), "team": team}

    def annotations(self, runbook_url: str, bound: Callable[[str], str]) -> dict[str, str]:
        """Return the alert's annotations, as Go templates.

        `bound` takes an edge of the coordinate range, such as "minx", and returns the tool's own
        template for printing it.
        """
        texts = {"summary": self.summary, "action": self.action}
        texts = {key: re.sub(r"<(\w+)>", r"{{ $labels.\1 }}", text) for key, text in texts.items()}
        if self.pages:
            texts["coordinate_range"] = (
                f"x {bound('minx')} to {bound('maxx')}, y {bound('miny')} to {bound('maxy')}"
            )
            texts["summary"] = _IF_DRILL + texts["summary"]
        return texts | {"runbook_url": f"{runbook_url}#{self.runbook.anchor}"}


_IF_DRILL = f'{{{{ if eq $labels.layer "{DRILL}" }}}}This is a drill. {{{{ end }}}}'

# The paging alerts are listed gravest first. An alert with `minutes` is not sent while a paging
# alert above it fires for the same layer.
ALERTS = (
    Alert(
        name="CRSDriftDetected",
        condition="spatial_assets_crs_drift_open > 0",
        severity=Severity.CRITICAL,
        summary="<layer> changed its CRS: expected SRID <expected_srid>, observed <observed_srid>, "
        "declared <declared_crs>. The delivery was refused.",
        runbook=Runbook.REJECTED,
    ),
    Alert(
        name="CRSCascadeFrozen",
        condition="spatial_assets_blast_radius_layers > 0",
        severity=Severity.CRITICAL,
        summary="Layers are frozen because a published version of <layer>, declared "
        "<declared_crs>, was recalled. `spatial-assets status` lists them.",
        runbook=Runbook.WRONG,
    ),
    Alert(
        name="CRSCoordinateDomainViolation",
        condition="spatial_assets_published_out_of_domain_ratio > 0"
        f" or spatial_assets_failure_sustained * on ({SAME_LAYER}) group_left ()"
        " gis_spatial_coordinate_out_of_domain_ratio > 0",
        minutes=5,
        severity=Severity.CRITICAL,
        summary="<layer> has coordinates that cannot belong to its CRS, declared <declared_crs>.",
        runbook=Runbook.REJECTED,
    ),
    Alert(
        name="CRSCleanSourceFailing",
        condition="(spatial_assets_broken_clean_spell_seconds > 0)"
        " >= spatial_assets_clean_for_seconds",
        minutes=10,
        severity=Severity.PAGE,
        summary="<layer>, declared <declared_crs>, fails the CRS check after a long clean spell.",
        runbook=Runbook.REJECTED,
    ),
    Alert(
        name="CRSFailuresClimbing",
        condition="spatial_assets_recent_offending_features"
        " > spatial_assets_recent_offending_features_limit",
        minutes=15,
        severity=Severity.PAGE,
        summary="<layer>, declared <declared_crs>, is over its hourly limit of CRS failures.",
        runbook=Runbook.REJECTED,
    ),
    Alert(
        name="LayerOutsideExpectedExtent",
        condition='spatial_assets_open_incidents{cause="outside_expected"}',
        severity=Severity.TICKET,
        summary="<layer> is blocked, because it has features outside its `extent`.",
        action="If the data has really grown, widen `extent` in layers.yaml.",
        runbook=Runbook.EXTENT,
    ),
    Alert(
        name="LayerBlocked",
        # Every cause but those with an alert of their own, so that a new one is not missed.
        condition='spatial_assets_open_incidents{kind=~"rejection|check",'
        ' cause!="outside_expected"}'
        f" unless on ({SAME_LAYER}) spatial_assets_crs_drift_open",
        severity=Severity.TICKET,
        summary="The latest delivery or build of <layer> was rejected (<cause>).",
        action="`spatial-assets status` says why, and what to do next.",
        runbook=Runbook.REJECTED,
    ),
    Alert(
        name="LayerRefreshFailing",
        condition='spatial_assets_open_incidents{kind="failure", cause!="crashed"}',
        minutes=5,  # the sensors try again, and most such errors pass
        severity=Severity.TICKET,
        summary="<layer> cannot be refreshed: its source, its function or a service is failing.",
        action="`spatial-assets status` gives the error.",
        runbook=Runbook.FAILING,
    ),
    Alert(
        name="DeliveryOverdue",
        condition="spatial_assets_delivery_age_seconds > spatial_assets_expected_every_seconds",
        severity=Severity.TICKET,
        summary="Nothing has arrived for <layer> within its `expected_every`.",
        action="Ask the publisher whether the feed has stopped or moved.",
        runbook=Runbook.OVERDUE,
    ),
    Alert(
        name="SpatialAssetsRunsCrashing",
        condition=f"max by ({SAME_LAYER}, source_group) (spatial_assets_unfinished_refreshes > 1"
        ' or spatial_assets_open_incidents{cause="crashed"})',
        minutes=5,  # long enough for the next try to succeed
        severity=Severity.INFO,
        summary="Runs of <layer> die before they finish.",
        action="Read their logs in Dagster, and look for a lack of memory or disk.",
        runbook=Runbook.FAILING,
    ),
    Alert(
        name="SpatialAssetsExporterDown",
        condition=f'1 - up{{job="{JOB}"}} > 0 or absent(up{{job="{JOB}"}})',
        minutes=5,  # longer than a restart
        severity=Severity.INFO,
        summary="The spatial-assets exporter cannot be scraped, so no new alert on data can fire.",
        action="Start it. If it is running, `spatial-assets metrics --once` says what is wrong.",
        runbook=Runbook.FAILING,
        reads_exporter=False,
    ),
)
