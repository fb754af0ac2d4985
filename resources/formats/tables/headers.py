"""Find the delimiter and the header of a table that has no coordinates to show them."""

from collections import Counter
from collections.abc import Mapping, Sequence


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


def title_rows(rows: Sequence[Mapping[int, str]]) -> int:
    """Return how many of a table's first rows stand above its header. Cells are by their column.

    A title or a note fills at most half of the table's columns, and does not reach the last.

    >>> title_rows([{0: "Values"}, {0: "As of", 1: "May"}, *[dict(enumerate("abcd"))] * 3])
    2
    >>> title_rows([{1: "value"}, {0: "1", 1: "9"}])
    0
    """
    filled = [{column for column, cell in cells.items() if cell.strip()} for cells in rows]
    widest = max(filled, key=len, default=None)
    if not widest:
        return len(rows)
    is_header = (2 * len(each) > len(widest) or max(widest) in each for each in filled)
    return next(number for number, found in enumerate(is_header) if found)
