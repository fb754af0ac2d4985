"""Find a table's delimiter and header, where there are no coordinate headings to look for."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from spatial_assets.resources.errors import Defect, DeliveryError
from spatial_assets.resources.formats.core.features import folded
from spatial_assets.wording import quoted

Texts = tuple[int, Mapping[int, str]]
"""A row's number, and the text of its cells by their columns."""

# Matches a number or a date, but not a bare year, since a year is often a column's heading.
_VALUE = re.compile(r"(?!(19|20)\d\d$)[-+$€£]?\s?\d[\d.,/: -]*%?")


def fit(rows: Sequence[Sequence[str]]) -> tuple[int, int]:
    """Return how well a delimiter suits a file, given the first rows as it splits them.

    The right delimiter gives the most rows one width. A wrong one does that only by leaving them
    whole, or by missing the header, as a decimal comma does.

    >>> fit([["a", "b"], ["1,5", "2"]]) > fit([["a;b"], ["1", "5;2"]])
    True
    """
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    # Commas within the values of one column split rows unevenly, and leave the header whole.
    if 2 * widths.total() < len(rows) or not widths:
        return 0, 0
    return max((count, width) for width, count in widths.items())


def title_rows(rows: Sequence[Texts], where: str) -> int:
    """Return how many of a table's first rows stand above its header. No row may be blank.

    The header is the first row that fills over half of the columns, or all but the first.

    Raises:
        DeliveryError: That row may as well be a record.
    """
    filled = [{column for column, cell in cells.items() if cell.strip()} for _, cells in rows]
    if not (widest := max(filled, key=len, default=None)):
        return len(rows)
    above = next(
        position
        for position, columns in enumerate(filled)
        if 2 * len(columns) > len(widest) or columns == widest - {min(widest)}
    )

    number, header = rows[above]
    if value := next(filter(_VALUE.fullmatch, map(str.strip, header.values())), None):
        raise _unclear(
            f'Row {number} of {where} has "{value}", which does not look like a heading.'
        )
    if above and not _is_sure(rows, above, is_wide=len(widest) > 2):
        raise _unclear(f"Row {rows[above - 1][0]} of {where} may be a title, or the header.")
    return above


def titles_above_records(
    rows: Sequence[tuple[int, Sequence[str]]], where: str, has_titles: bool | None
) -> int:
    """Return how many of the first rows are titles, in a file that has no header.

    A title looks like a record with few values. So only several words, above a first column of
    numbers or dates, are sure to be a title.

    Args:
        rows: The number and the cells of each of the first rows that are not blank.
        has_titles: The user's `titles` setting, which settles the matter.

    Raises:
        DeliveryError: The first row may be a title or a record, and `has_titles` is None.

    >>> titles_above_records([(1, ["Sales in May", ""]), (2, ["17", "Mill"])], "sales.csv", None)
    1
    """
    above = _possible_titles([cells for _, cells in rows])
    if not above or has_titles is False:
        return 0

    are_phrases = all(len(cells[0].split()) > 1 for _, cells in rows[:above])
    are_values = all(_VALUE.fullmatch(cells[0].strip()) for _, cells in rows[above:])
    if has_titles or (are_phrases and are_values):
        return above

    number, cells = rows[0]
    raise DeliveryError(
        f"Row {number} of {where} has only {words_of(cells)}, and may be a title or a record.",
        Defect.AMBIGUOUS,
        advice="In layers.yaml, set `titles: true` to leave out such rows at the top of the file, "
        "or `titles: false` to keep them.",
    )


def _possible_titles(rows: Sequence[Sequence[str]]) -> int:
    """Return how many of the first rows are sparse enough to be titles, and begin with words.

    Such rows fill one cell each, or else at most half of the columns and fewer than any record.

    >>> _possible_titles([["Docks", "", "", "May"], ["a", "b", "c", "d"], ["e", "f", "", "h"]])
    1
    """
    filled = [[cell.strip() for cell in cells if cell.strip()] for cells in rows]
    counts, found = [*map(len, filled)], 0
    for above, cells in enumerate(filled[:-1], 1):
        if _VALUE.fullmatch(cells[0]) or 2 * len(cells) > max(counts):
            break
        if max(counts[:above]) == 1 or max(counts[:above]) < min(counts[above:]):
            found = above
    return found


def words_of(cells: Iterable[str]) -> str:
    """Return the cells of a title as one quotation, for a message."""
    return quoted(" ".join(" ".join(cells).split()))


def _is_sure(rows: Sequence[Texts], above: int, *, is_wide: bool) -> bool:
    """Whether the first rows are surely titles, and not a header that has too few headings."""
    (last_number, last), (number, _) = rows[above - 1 : above + 1]
    words = [cell for cell in last.values() if cell.strip()]
    has_values_below = any(
        _VALUE.fullmatch(cell.strip()) for _, cells in rows[above + 1 :] for cell in cells.values()
    )
    is_lone_cell = len(words) == 1 and (is_wide or words[0] == "sep=")
    return number > last_number + 1 or has_values_below or is_lone_cell


def _unclear(fact: str) -> DeliveryError:
    return DeliveryError(
        fact,
        Defect.AMBIGUOUS,
        advice="Give the name of each column with `headings` in layers.yaml, whether or not the "
        "file has a header. A value that has the delimiter in it needs quotes.",
    )


def is_header(cells: Sequence[str], headings: Sequence[str]) -> bool:
    """Whether a row has these headings. It may leave some blank.

    >>> is_header(["Code", "label", ""], ["code", "label", "note"])
    True
    """
    given = [
        (folded(cell), folded(name))
        for cell, name in zip(cells, headings, strict=False)
        if cell.strip()
    ]
    return len(given) >= min(len(headings), 2) and all(cell == name for cell, name in given)
