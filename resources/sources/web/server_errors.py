"""Find an error, in the server's own words, in a reply. Services often send one as a success."""

import html
import re
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic_core import from_json

# No error message is longer than this. In a longer reply, an error can only be at the end, where
# the server gave up.
LONGEST_BYTES = 2**16
_REPORTED = re.compile(r"(?s)<(?:\w+:)?(?:ExceptionText|ServiceException)(?:\s[^>]*)?>(.*?)</")
_TITLE = re.compile(r"(?is)<title[^>]*>(.*?)</")
_TOLD_IN = ("message", "messages", "details", "description", "detail", "title", "error")


class ServerError(NamedTuple):
    """An error that a server reported in the body of its reply."""

    words: str
    status: int | None = None
    """The HTTP status that the body states or implies. ArcGIS gives the real status in the body."""


def error_in(body: bytes) -> ServerError | None:
    """Return the error that a body reports, whatever its HTTP status, or else None."""
    end = body[-LONGEST_BYTES:]
    if b"ExceptionReport" in end and (texts := _REPORTED.findall(end.decode(errors="replace"))):
        plain = re.sub(r"<!\[CDATA\[|\]\]>", "", " ".join(texts))
        is_bad_request = re.search(rb'exceptionCode="(Invalid|Missing|Op\w+NotSupp|Version)', end)
        return ServerError(html.unescape(plain), 400 if is_bad_request else None)

    told = _json_object(body)
    if "features" in told or "geometry" in told:
        return None
    if isinstance(error := told.get("error"), dict):
        code = error.get("code")
        return ServerError(_words(error), code if isinstance(code, int) else None)
    if error or told.get("status") == "error" or "errorCode" in told:
        return ServerError(_words(told))
    return ServerError(_words(told)) if {"code", "description"} <= told.keys() else None


def words_in(body: bytes) -> str:
    """Return the server's own words from the body of a reply that is known to be a failure."""
    if error := error_in(body):
        return error.words
    if told := _json_object(body):
        return _words(told)
    text = body[:LONGEST_BYTES].decode(errors="replace")
    if title := _TITLE.search(text):
        return html.unescape(title[1])
    return "" if "\N{REPLACEMENT CHARACTER}" in text else re.sub(r"<[^>]*>", " ", text)


def _json_object(body: bytes) -> dict[str, Any]:
    with suppress(ValueError):
        if len(body) <= LONGEST_BYTES and isinstance(found := from_json(body), dict):
            return found
    return {}


def _words(error: dict[str, Any]) -> str:
    values = (error.get(key) for key in _TOLD_IN)
    each = (text for value in values for text in (value if isinstance(value, list) else [value]))
    return " ".join(dict.fromkeys(text for text in each if text and isinstance(text, str)))
