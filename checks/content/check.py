"""The check that a delivery's values, rows and heights have not gone wrong since the baseline."""

import json
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from spatial_assets.checks.content import columns, coordinates, rows
from spatial_assets.checks.content.encodings import garbled_text
from spatial_assets.checks.content.history import History
from spatial_assets.checks.content.mistakes import Kind, Mistake
from spatial_assets.checks.core.bookkeeping import bookkeeping
from spatial_assets.checks.core.caution import Caution
from spatial_assets.checks.core.check import Assessment, Check, Finding
from spatial_assets.checks.core.comparison import LEAST_ROWS, Comparison
from spatial_assets.checks.core.criteria import MAX_LOSS, Baseline, Criteria
from spatial_assets.checks.core.report import CONTENT
from spatial_assets.checks.core.scan import Scan
from spatial_assets.geo.geometry.arrays import MAJORITY
from spatial_assets.geo.proj.heights import Heights
from spatial_assets.wording import counted, listed

# A delivery earns a warning if this share of the baseline's rows has gone or moved.
LARGE_SHARE = 0.25
_OF_COLUMNS = (Kind.BLANK, Kind.EXCHANGED, Kind.UNIT)


class Content(Check):
    """The check that stops a delivery for a mistake it can name, and warns of a large change."""

    name = CONTENT
    description = "The values, rows and heights show no known mistake since the last good version."
    by_row = True

    def assess(self, scan: Scan, criteria: Criteria) -> Assessment:
        findings = [*_broken_promise(scan, criteria)]
        baseline = criteria.baseline
        comparison = scan.compare(baseline) if baseline else None
        if baseline is None or comparison is None:
            return Assessment("There is no earlier version to compare with.", findings)

        history, mistakes = History(baseline, scan.compare), []
        remarks = [*_relabelled_heights(scan, baseline)]
        for mistake in _mistakes(comparison, scan, criteria, baseline):
            if mistake.kind in criteria.allow_content:
                remarks.append(f"{mistake.seen} `allow_content` permits that.")
            elif mistake.is_slight:
                remarks.append(mistake.seen)
            elif excuse := history.excuse(mistake):
                remarks.append(f"{mistake.seen} {excuse}")
            else:
                mistakes.append(mistake)
        findings += [_finding(mistake, scan, criteria) for mistake in mistakes]

        changed = columns.changed_columns(comparison.pairs)
        gone_share = rows.gone_share(comparison)
        if not (findings or remarks):
            remarks += _large_changes(comparison, changed, gone_share, baseline, history)

        warning = " ".join(remarks) if not findings else ""
        compared = counted(len(comparison.pairs), "row")
        return Assessment(
            warning or f"No known mistake shows in the {compared} that could be compared.",
            findings,
            figures={"compared": len(comparison.pairs), "mistakes": len(findings)},
            facts={"changed_columns": [*changed], "gone_share": round(gone_share, 4)},
            warnings=[Caution(warning)] if warning else [],
            is_warning=bool(warning),
        )


def _mistakes(
    comparison: Comparison, scan: Scan, criteria: Criteria, baseline: Baseline
) -> Iterator[Mistake]:
    """Yield each mistake. A change that comes from editing the layer's settings does not count."""
    numbering, last = scan.survey.numbering, baseline.report
    if baseline.has_same_selection:
        exchanged = [*columns.exchanged_columns(comparison, numbering)]
        yield from exchanged
        # Two columns that have changed places would also seem blank, or in another unit.
        explained = {name for each in exchanged for name in each.columns}
        for search in (columns.blank_columns, columns.changed_units, columns.slid_attributes):
            yield from (m for m in search(comparison, numbering) if not explained >= {*m.columns})
        yield from garbled_text(comparison, numbering)
        yield from rows.doubled_rows(comparison, numbering)

    if baseline.has_same_filter:
        cut_off = [*rows.round_limit(comparison, last.tally, scan.tally)]
        yield from cut_off
        # A wider `max_loss` says that this layer does lose many rows.
        if not cut_off and criteria.max_loss <= MAX_LOSS:
            yield from rows.missing_ground(comparison, last.tally, scan.tally)

    if baseline.footprint:
        yield from coordinates.rounded_coordinates(comparison, scan.survey, baseline.footprint)
    if last.has_heights:
        yield from coordinates.lost_heights(comparison, numbering)
        before = Heights.parse(last.heights)
        yield from coordinates.converted_heights(comparison, numbering, before, scan.heights)


def _finding(mistake: Mistake, scan: Scan, criteria: Criteria) -> Finding:
    """Return a mistake as a finding, with the setting that would let such mistakes pass."""
    at_fault = None
    if mistake.rows is not None:
        at_fault = np.zeros(scan.tally.read, bool)
        at_fault[mistake.rows] = True

    key, values = "allow_content", [*criteria.allow_content, mistake.kind]
    if mistake.kind in _OF_COLUMNS and not {*mistake.columns} & {*criteria.key}:
        key, values = "volatile_columns", [*criteria.volatile_columns, *mistake.columns]
    detail = ", ".join(mistake.columns) or f"{scan.tally.read} rows"
    return Finding(
        f"{mistake.kind}/{detail}",
        mistake.seen,
        at_fault,
        reason=mistake.reason,
        separable=False,
        setting=f"`{key}: {json.dumps(values, ensure_ascii=False)}`",
        explanation=mistake.explanation,
        faults=mistake.missing,
    )


def _broken_promise(scan: Scan, criteria: Criteria) -> Iterator[Finding]:
    """Yield a finding if the delivery declares other heights than the layer's `crs` does."""
    promised = Heights.of(criteria.crs) if criteria.crs else None
    if promised and scan.heights and scan.heights != promised:
        seen = f"The heights are {scan.heights}, but {promised} was promised."
        explanation = Mistake(Kind.HEIGHTS, seen).explanation
        yield Finding(
            f"promised_heights/{scan.heights}",
            f"{seen} Heights are never converted. If the change will last, edit `crs`.",
            separable=False,
            doubtful=True,
            explanation=replace(explanation, title="The heights are not as agreed"),
        )


def _relabelled_heights(scan: Scan, baseline: Baseline) -> Iterator[str]:
    before, now = Heights.parse(baseline.report.heights), scan.heights
    if before != now and baseline.report.has_heights:
        were, are = map(coordinates.declared, (before, now))
        yield f"The heights were {were}, and are {are}."


def _large_changes(
    comparison: Comparison,
    changed: dict[str, float],
    gone_share: float,
    baseline: Baseline,
    history: History,
) -> Iterator[str]:
    """Yield a sentence for each change that is large, and is not usual for this layer."""
    disposable_ids = comparison.machine_ids - comparison.lasting_key
    made_anew = disposable_ids | bookkeeping(comparison.new.columns)
    names = [
        f'"{name}" ({share:.0%})'
        for name, share in changed.items()
        if share > MAJORITY and name not in made_anew and not history.often_changes(name)
    ]
    if names and baseline.has_same_selection:
        yield f"Since the last good version, most rows have a new value in {listed(names, 5)}."

    before, now = comparison.old_count, comparison.new_count
    has_collapsed = now < (1 - MAX_LOSS) * before  # the `completeness` check reports a collapse
    has_many_gone = gone_share * before >= max(LEAST_ROWS, LARGE_SHARE * before)
    has_doubled = now - before >= max(LEAST_ROWS, before)
    if has_collapsed or not baseline.has_same_filter or not (has_many_gone or has_doubled):
        return
    if history.often_loses_rows():  # asked last, since it loads the earlier versions' reports
        return

    counts = f"There {'was' if before == 1 else 'were'} {counted(before, 'row')}, and now {now:,}."
    if has_many_gone:
        what = "features have gone or moved" if baseline.report.has_geometry else "rows have gone"
        yield f"{gone_share:.0%} of the {what}. {counts}"
    else:
        yield f"The layer has at least doubled. {counts}"
