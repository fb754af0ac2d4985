"""The output of `check --project`: Markdown for a pull request, which also reads well as text."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from spatial_assets.cli.check.previews import Effect, Preview
from spatial_assets.pipeline.project import Project
from spatial_assets.reports.html import write_page
from spatial_assets.reports.overview.changes import KINDS
from spatial_assets.reports.overview.overview import Overview
from spatial_assets.reports.overview.page import rendered
from spatial_assets.resources.ledger.tables import now
from spatial_assets.wording import counted, listed, plain


def _by_gravity(previews: Sequence[Preview]) -> list[Preview]:
    """Return the previews that have something to show, the gravest first."""
    shown = (each for each in previews if each.effect is not Effect.UNCHANGED or each.sentences)
    return sorted(shown, key=lambda each: [*Effect].index(each.effect))


def _unchanged(previews: Sequence[Preview]) -> str:
    names = [each.result.name for each in previews if each.effect is Effect.UNCHANGED]
    return f"{counted(len(names), 'layer')} would not change: {listed(names)}." if names else ""


def _tally(previews: Sequence[Preview]) -> str:
    checked = [each for each in previews if each.effect is not Effect.WAITING]
    return f"{sum(each.result.passed for each in checked):,} of {len(checked):,} passed."


def markdown(previews: Sequence[Preview]) -> Iterator[str]:
    """Yield the lines of a table of the layers that would change, and of what is said of them."""
    shown = _by_gravity(previews)
    rows = [["Layer", "Result", "Features", *map(str.capitalize, KINDS)]]
    for each in shown:
        counts = [f"{each.changes[kind]:,}" if each.changes else "" for kind in KINDS]
        rows.append([each.result.name, each.outcome, each.size, *counts])
    if shown:
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        yield from (f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
        yield ""

    # In a fenced block, an @name in a publisher's text notifies nobody. No line can close the
    # block, since each line begins with a layer's name.
    if said := [f"{each.result.name}: {plain(text)}" for each in shown for text in each.sentences]:
        yield from ("```", *said, "```", "")
    if unchanged := _unchanged(previews):
        yield from (unchanged, "")
    yield _tally(previews)


def write_preview(project: Project, previews: Sequence[Preview], path: Path) -> None:
    """Write the previews as a web page, with a map of each layer's changes."""
    html = rendered(
        "overview/preview.html.j2",
        Overview(project, now()),
        previews=_by_gravity(previews),
        unchanged=_unchanged(previews),
        tally=_tally(previews),
    )
    write_page(path, html)
