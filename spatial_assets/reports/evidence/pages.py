"""What a page holds, and how it is written."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from spatial_assets.checks.core.explanation import Explanation
from spatial_assets.checks.core.report import Report
from spatial_assets.gate.offenders import MOST_SAMPLE_COLUMNS, collect_offenders
from spatial_assets.gate.validation import Validation
from spatial_assets.maps.files import Map
from spatial_assets.maps.scenes import scene_of
from spatial_assets.reports.evidence import plain
from spatial_assets.reports.html import templates, write_page
from spatial_assets.resources.errors import DeliveryError
from spatial_assets.resources.ledger.tables import now

Row = dict[str, str]


@dataclass(frozen=True, kw_only=True)
class EvidencePage:
    """The content of the page that shows a publisher what we found in a delivery."""

    title: str
    explanations: Sequence[Explanation]
    is_used: bool
    """Whether the delivery has been published, or could be."""
    is_delivery: bool = True
    """False for a derived layer, which is our own, so that the page asks nothing of anyone."""
    report: Report | None = None
    maps: Sequence[Map] = ()
    history: Sequence[Row] = ()
    has_more_history: bool = False

    def write(self, path: Path) -> None:
        """Write the page as HTML, and refuse to replace a file that is not a web page."""
        template = templates().get_template("evidence/page.html.j2")
        report = self.report
        html = template.render(
            page=self,
            facts=plain.facts(report) if report else {},
            remarks=plain.remarks(report) if report else [],
            rows=plain.samples(report) if report else [],
            row_lists=plain.row_lists(report) if report else {},
            faulty=report.faulty if report else 0,
            has_more_columns=bool(report and len(report.columns) + 2 > MOST_SAMPLE_COLUMNS),
            written=now(),
        )
        write_page(path, html)


def illustrated(validation: Validation) -> tuple[Report, list[Map]]:
    """Return a validation's report with the first offending rows in it, and its maps."""
    maps = scene_of(validation, with_warnings=True).maps()
    return collect_offenders(validation), [Map(svg.encode()) for svg in maps]


def write_checked(path: Path, title: str, validation: Validation) -> Report:
    """Write the page on a validated file, and return the report with the rows that it shows."""
    report, maps = illustrated(validation)
    explanations = plain.explanations(report)
    page = EvidencePage(
        title=title, explanations=explanations, is_used=report.passed, report=report, maps=maps
    )
    page.write(path)
    return report


def write_unreadable(path: Path, title: str, error: DeliveryError) -> None:
    """Write the page on a file that could not be read."""
    explanation = plain.unreadable(error.defect, error.fact)
    EvidencePage(title=title, explanations=[explanation], is_used=False).write(path)
