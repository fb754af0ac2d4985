"""Counts, distances, times, lists and other people's text, as a message gives them."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice

MOST_NAMES, MOST_EXAMPLES = 10, 3
MOST_QUOTED_CHARACTERS = 40
# Control characters, Unicode's own line breaks, and the marks that reverse the order of text.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def counted(count: int, noun: str = "feature") -> str:
    """Return a count with its noun, in the singular or the plural.

    >>> counted(1), counted(1200, "row")
    ('1 feature', '1,200 rows')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def metres(distance: float) -> str:
    """Return a distance in metres as rounded text, in m or km. The least is 0.1 m.

    >>> metres(0.04), metres(125.3), metres(416_000)
    ('0.1 m', '125 m', '416 km')
    """
    if distance < 10:
        return f"{max(distance, 0.1):.1f} m"
    return f"{distance:,.0f} m" if distance < 10_000 else f"{distance / 1000:,.0f} km"


def duration(seconds: float) -> str:
    """Return a length of time, as exactly as a person wants it.

    >>> duration(0.5), duration(42.4), duration(90), duration(3600), duration(7500)
    ('0.5 s', '42 s', '1 min 30 s', '1 h', '2 h 5 min')
    """
    if seconds < 1:
        return f"{seconds:.2g} s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = {"h": hours, "min": minutes, "s": 0 if hours else rest}
    return " ".join(f"{count} {unit}" for unit, count in parts.items() if count)


def roughly(seconds: float) -> str:
    """Return a length of time in the one unit that suits it.

    >>> roughly(20), roughly(5000), roughly(40 * 3600), roughly(9.6 * 86400)
    ('under a minute', '83 minutes', '40 hours', '10 days')
    """
    if seconds < 60:
        return "under a minute"
    for unit, length in (("day", 86400), ("hour", 3600)):
        if seconds >= 2 * length:
            return counted(round(seconds / length), unit)
    return counted(round(seconds / 60), "minute")


def examples(texts: Iterable[str], count: int) -> str:
    """Return the first few texts, and say how many more there are of the `count` in all.

    >>> examples("abcde", 1200)
    'a; b; c; and 1,197 more'
    """
    more = f"; and {count - MOST_EXAMPLES:,} more" if count > MOST_EXAMPLES else ""
    return "; ".join(islice(texts, MOST_EXAMPLES)) + more


def listed(names: Sequence[str], most: int = MOST_NAMES) -> str:
    """Return up to `most` names with commas between them, and say how many more there are.

    >>> listed("abcdefghijkl")
    'a, b, c, d, e, f, g, h, i, j and 2 more'
    """
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def quoted(value: object, for_bytes: str = "binary data") -> str:
    """Return a publisher's value on one line for a message. Text is in quotes, and is cut short.

    >>> quoted("Mill\\nStreet"), quoted(None), quoted(4.5), quoted(b"\\x01")
    ('"Mill Street"', 'null', '4.5', 'binary data')
    """
    if isinstance(value, bytes):
        return for_bytes
    if isinstance(value, float):
        value = float(f"{value:.15g}")  # without the noise that arithmetic leaves
    text = "null" if value is None else " ".join(str(value).splitlines())
    if len(text) > MOST_QUOTED_CHARACTERS:
        text = f"{text[:MOST_QUOTED_CHARACTERS]}…"
    return f'"{text}"' if isinstance(value, str) else text


def plain(text: str) -> str:
    r"""Return the text as one line that a terminal or a mail program only displays.

    >>> print(plain("name\nroads: ok\x1b[2J"))
    name\nroads: ok?[2J
    """
    return _CONTROL.sub("?", text.replace("\n", "\\n"))
