"""One self-contained HTML page that shows a publisher what is wrong with a delivery."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2

from checks.core.report import Report
from resources.errors import ConfigError
from resources.ledger.tables import Arrival, ValidationRecord, Version, now
from resources.store import storage_failures
from spatial_assets.facts import box, facts
from spatial_assets.gate.scenes import MAP

if TYPE_CHECKING:
    from spatial_assets.project import Project

MOST_HISTORY = 30


def write_page(
    path: Path,
    title: str,
    report: Report | None,
    png: bytes | None,
    history: Sequence[dict[str, str]] = (),
    problem: str = "",
) -> None:
    templates = jinja2.Environment(loader=jinja2.PackageLoader("spatial_assets"), autoescape=True)
    page = templates.get_template("evidence.html.j2").render(
        title=title,
        report=report,
        problem=problem,
        facts=facts(report) if report else {},
        map=png and base64.b64encode(png).decode(),
        history=history,
        written=now(),
    )
    with storage_failures(path):
        path.write_text(page, encoding="utf-8")


def write_evidence(project: "Project", name: str, path: Path) -> None:
    """Of the latest delivery or build, or of the audit that has faulted it since."""
    project.layer(name)
    with project.ledger.read() as records:
        rows = records.history(
            ValidationRecord,
            name,
            ~ValidationRecord.audit | (ValidationRecord.outcome != "passed"),
            most=MOST_HISTORY,
        )
        if not rows:
            raise ConfigError(
                f"{name} has not been judged yet. Run `spatial-assets run {name}` first."
            )
        latest = records.whole(ValidationRecord, rows[0].id)
        version = next(records.versions(name, Version.version == latest.version), None)
        history = [
            _line(row, records.whole(Arrival, row.arrival_id) if row.arrival_id else None)
            for row in rows
        ]
    png = stored_map(project, latest.quarantine or (version.folder if version else None))
    title = f"{name} ({history[0]['File']})" if history[0]["File"] else name
    write_page(
        path,
        title,
        Report.from_dict(latest.report) if latest.report else None,
        png,
        history,
        latest.message,
    )


def stored_map(project: "Project", folder: str | None) -> bytes | None:
    with storage_failures(project.store.archive):
        key = f"{folder}/{MAP}"
        return (project.store.archive / key).read_bytes() if project.store.holds(key) else None


def _line(row: ValidationRecord, arrival: Arrival | None) -> dict[str, str]:
    sides = (row.bounds_minx, row.bounds_miny, row.bounds_maxx, row.bounds_maxy)
    return {
        "Checked (UTC)": f"{row.checked_at:%Y-%m-%d %H:%M}",
        "File": arrival.file_name if arrival else "",
        "Hash": arrival.source_hash[:12] if arrival else "",
        "Declared CRS": row.declared_crs or "",
        "Features": f"{row.features:,}" if row.verdict else "",
        "Coordinate range": box([side for side in sides if side is not None]) or "",
        "Outcome": row.outcome
        + (f" ({row.cause})" if row.cause not in (None, row.outcome) else ""),
    }
