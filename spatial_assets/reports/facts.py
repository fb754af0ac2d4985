"""A report's facts as labelled text, for `history`, the evidence page and the Dagster UI."""

from collections.abc import Mapping, Sequence
from itertools import groupby

from spatial_assets.checks.core.candidate import Candidate
from spatial_assets.checks.core.report import Report
from spatial_assets.wording import listed, metres


def box(sides: Sequence[float] | None) -> str | None:
    """Return a box's west, south, east and north as text, or None if there is no box.

    >>> box((-0.51, 51.28676, 530000.04, 181000.0))
    '-0.51, 51.28676 to 530000.04, 181000'
    """
    if not sides:
        return None
    return "{:.10g}, {:.10g} to {:.10g}, {:.10g}".format(*(round(side, 6) for side in sides))


def nonzero(count: int) -> str | None:
    """Return a count as text with thousands separators, or None if it is 0."""
    return f"{count:,}" if count else None


def declared_crs(report: Report) -> str | None:
    """Return the declared CRS, or "none" if the coordinates came without one.

    A layer with no coordinates has no CRS to lack, and gives None.
    """
    if report.declared_crs:
        return report.declared_crs
    return "none" if report.bounds else None


def changes(counts: Mapping[str, int]) -> str:
    """Return the number of rows with each kind of change, as one line.

    >>> changes({"added": 5, "removed": 0, "moved": 1200, "edited": 0, "unchanged": 7})
    '5 added, 0 removed, 1,200 moved, 0 edited, 7 unchanged'
    """
    return ", ".join(f"{count:,} {kind}" for kind, count in counts.items())


def _candidate(candidate: Candidate) -> str:
    text = str(candidate)
    if candidate.whereabouts and not candidate.exact:
        text += f", {candidate.whereabouts}"
    if candidate.residual_m is not None:
        fit = "from the vertices" if candidate.exact else "off centre"
        text += f", {metres(candidate.residual_m)} {fit}"
    if candidate.equivalents:
        text += f" (the same here as {', '.join(candidate.equivalents)})"
    return text


def _transformation(report: Report) -> str | None:
    used = report.transformation
    if used is None:
        return None
    accuracy = "not stated" if used.accuracy_m is None else f"{used.accuracy_m:g} m"
    grids = f"; missing grid {', '.join(used.missing_grids)}" if used.missing_grids else ""
    pinned = f"; with grid {', '.join(report.grids)}" if report.grids else ""
    return f"{' | '.join(used.operations)}; accuracy {accuracy}{pinned or grids}"


def row_numbers(numbers: Sequence[int], count: int) -> str:
    """Return ascending row numbers as text, and say how many more of the `count` there are.

    >>> row_numbers([2, 3, 4, 7, 9, 10], 6), row_numbers([5], 1200)
    ('2 to 4, 7, 9, 10', '5, and 1,199 more')
    """
    texts = []
    for _, pairs in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        run = [str(number) for _, number in pairs]
        texts += [f"{run[0]} to {run[-1]}"] if len(run) > 2 else run
    if count > len(numbers):
        texts.append(f"and {count - len(numbers):,} more")
    return ", ".join(texts)


def _rows(count: int, rows: list[int], most: int = 20) -> str | None:
    if not count:
        return None
    more = ", …" if count > most else ""
    return f"{count:,} (rows {', '.join(map(str, rows[:most]))}{more})"


def facts(report: Report) -> dict[str, str]:
    """Return a report's facts as text by their labels, leaving out those that do not apply."""
    tally = report.tally
    # One guess alone would look like an answer.
    candidates = report.candidates if report.conclusive or len(report.candidates) > 1 else []
    found = {
        f"{tally.noun}s": f"{tally.read:,}",
        "changes": changes(report.changes) if report.changes else None,
        "filtered out": nonzero(tally.filtered),
        "parts": listed([part.name for part in report.parts]),
        "set aside": nonzero(tally.set_aside),
        "without geometry": nonzero(tally.without_geometry),
        "where": report.whereabouts,
        "expected near": report.near.name if report.near else None,
        "declared CRS": declared_crs(report),
        "read as": report.read_as if report.read_as != report.declared_crs else None,
        "delivered range": box(report.bounds),
        "bounds in EPSG:4326": box(report.extent),
        "transformation": _transformation(report),
        "heights": report.heights,
        "misplaced": _rows(report.offending, report.offending_rows),
        "geometry repaired": _rows(report.repaired, report.repaired_rows),
        "matched": None if report.match_rate is None else f"{report.match_rate:.1%}",
        **{f"candidate {number}": _candidate(c) for number, c in enumerate(candidates, 1)},
        "notes": " ".join(report.notes),
        "warnings": " ".join(report.warnings),
    }
    return {name: value for name, value in found.items() if value}
