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
    REFUSED = auto()
    """Asking again would not help."""
    UNREACHABLE = auto()
    FAILED = auto()
    """It may pass, and asking for less may help."""
    SLOW = auto()
    """Likewise."""
    BUSY = auto()
    """The server asks us to come back later."""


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
        "it is not an http(s) URL, or leads to something that is not",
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
    """Of one try. `words` are the server's, and may still hold a secret."""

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

    @classmethod
    def of_status(
        cls, reason: str, status: int, words: str, retry_after: str | None = None
    ) -> "BadReplyError":
        wait_s = _seconds_in(retry_after) if retry_after else None
        failure_kind = _BY_STATUS.get(status, FailureKind.REFUSED)
        if wait_s is not None and failure_kind is not FailureKind.REFUSED:
            failure_kind = FailureKind.BUSY
        return cls(reason, failure_kind, words=words, status=status, wait_s=wait_s)

    @classmethod
    def of_exception(cls, error: Exception) -> "BadReplyError":
        """In our own words, since the libraries' quote the URL."""
        return next(
            cls(why, failure_kind)
            for kind, why, failure_kind in _BY_EXCEPTION
            if isinstance(error, kind)
        )


class FetchError(ServiceError):
    """A request has failed for good."""

    def __init__(self, message: str, failure_kind: FailureKind, status: int | None) -> None:
        super().__init__(message)
        self.failure_kind, self.status = failure_kind, status

    @property
    def is_no_answer(self) -> bool:
        """Whether a more patient request may yet get one."""
        return self.failure_kind in (FailureKind.SLOW, FailureKind.BUSY)


def _seconds_in(retry_after: str) -> float | None:
    """
    >>> _seconds_in("120"), _seconds_in("Fri, 31 Dec 1999 23:59:59 GMT"), _seconds_in("soon")
    (120.0, 0.0, None)
    """
    with suppress(ValueError):
        return max(0.0, float(retry_after))
    with suppress(ValueError, TypeError):
        return max(0.0, (parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds())
    return None
