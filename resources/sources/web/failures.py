"""What can go wrong with a request, and what may help."""

from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any

import requests
import urllib3

from spatial_assets.resources.errors import ServiceError


class FailureKind(Enum):
    """How a request failed, which decides whether and how it is tried again."""

    REFUSED = auto()
    """Asking again would not help."""
    UNREACHABLE = auto()
    """The server could not be reached, or is out of service. That may pass."""
    FAILED = auto()
    """The server gave an error or a broken reply. That may pass, and asking for less may help."""
    SLOW = auto()
    """The reply did not come in time. That may pass, and asking for less may help."""
    BUSY = auto()
    """The server asks us to come back later."""


BAD_REQUEST = (400, 422)
"""The statuses with which a server refuses a parameter. FastAPI's is 422."""
_BY_STATUS = {
    202: FailureKind.BUSY,
    429: FailureKind.BUSY,
    408: FailureKind.SLOW,
    504: FailureKind.SLOW,
    500: FailureKind.FAILED,
    502: FailureKind.FAILED,
    503: FailureKind.UNREACHABLE,
}
_BY_EXCEPTION: tuple[tuple[Any, str, FailureKind], ...] = (
    (
        requests.exceptions.SSLError,
        "its TLS certificate or handshake was not accepted",
        FailureKind.REFUSED,
    ),
    (requests.TooManyRedirects, "it redirects without end", FailureKind.REFUSED),
    (
        ValueError,
        "it is not an http(s) URL, or leads to an address that is not http(s)",
        FailureKind.REFUSED,
    ),
    (requests.ConnectTimeout, "it did not answer in time", FailureKind.UNREACHABLE),
    (
        (requests.Timeout, urllib3.exceptions.TimeoutError),
        "it did not answer in time",
        FailureKind.SLOW,
    ),
    (requests.ConnectionError, "the server could not be reached", FailureKind.UNREACHABLE),
    (Exception, "the download was cut off", FailureKind.FAILED),
)
LIBRARY_ERRORS = (requests.RequestException, urllib3.exceptions.HTTPError, ValueError)


class BadReplyError(Exception):
    """One try at a request has failed. The client may try again.

    Args:
        reason: A clause of our own on what happened.
        words: The server's own words, which may still hold a secret.
        status: The HTTP status, if there was one.
        wait_s: How long the server asked us to wait, if it did.
    """

    def __init__(
        self,
        reason: str,
        failure_kind: FailureKind = FailureKind.FAILED,
        *,
        words: str = "",
        status: int | None = None,
        wait_s: float | None = None,
    ) -> None:
        self.reason, self.failure_kind, self.words = reason, failure_kind, words
        self.status, self.wait_s = status, wait_s
        self.header_names: list[str] = []
        """The names of the reply's headers, in lower case, if it had an error status."""

    @classmethod
    def of_status(
        cls, reason: str, status: int, words: str, retry_after: str | None = None
    ) -> "BadReplyError":
        """Return the error for an HTTP status, and for any Retry-After header that came with it."""
        wait_s = _seconds_in(retry_after) if retry_after else None
        failure_kind = _BY_STATUS.get(status, FailureKind.REFUSED)
        if wait_s is not None and failure_kind is not FailureKind.REFUSED:
            failure_kind = FailureKind.BUSY
        return cls(reason, failure_kind, words=words, status=status, wait_s=wait_s)

    @classmethod
    def of_exception(cls, error: Exception) -> "BadReplyError":
        """Return the error for a library's exception, in our words, since theirs quote the URL."""
        return next(
            cls(why, failure_kind)
            for kind, why, failure_kind in _BY_EXCEPTION
            if isinstance(error, kind)
        )


class FetchError(ServiceError):
    """A request has failed for good."""

    def __init__(self, message: str, last_try: BadReplyError) -> None:
        super().__init__(message)
        self.failure_kind, self.status = last_try.failure_kind, last_try.status
        self.header_names = last_try.header_names

    @property
    def is_no_answer(self) -> bool:
        """Whether the server was only slow or busy, so that a more patient request may succeed."""
        return self.failure_kind in (FailureKind.SLOW, FailureKind.BUSY)


def _seconds_in(retry_after: str) -> float | None:
    """Return the seconds that a Retry-After header asks us to wait, or None if it is unreadable.

    >>> _seconds_in("120"), _seconds_in("Fri, 31 Dec 1999 23:59:59 GMT"), _seconds_in("soon")
    (120.0, 0.0, None)
    """
    with suppress(ValueError):
        return max(0.0, float(retry_after))
    with suppress(ValueError, TypeError):
        return max(0.0, (parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds())
    return None
