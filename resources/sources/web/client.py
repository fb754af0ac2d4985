"""Requests to one publisher, with retries that cover a cut-off body, as urllib3's do not."""

import threading
import time
from base64 import b64encode
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack
from functools import cache
from importlib.metadata import version
from typing import Any, Self, TypeVar

import requests
import urllib3
from requests.utils import get_auth_from_url

from spatial_assets.resources import limits, progress
from spatial_assets.resources.formats.pages.stored import json_of
from spatial_assets.resources.sources.base import BLOCK, SourceSettings
from spatial_assets.resources.sources.web.addresses import query_of, shown, without_secrets
from spatial_assets.resources.sources.web.failures import (
    LIBRARY_ERRORS,
    BadReplyError,
    FailureKind,
    FetchError,
)
from spatial_assets.resources.sources.web.redirects import GuardedSession, queries_kept_out_of_logs
from spatial_assets.resources.sources.web.server_errors import LONGEST_BYTES, error_in, words_in

TIMEOUT_S = (10, 60)  # to connect, and between bytes
STAMP_TIMEOUT_S = 5  # for all the requests of one stamp
PAUSES_S = (0.5, 1, 2)  # before each retry
# How long to wait for a server that asks us to come back. ArcGIS Hub takes minutes to build a file.
MOST_WAIT_S, LONGEST_PAUSE_S = 900, 60
# This many retries outlast a quota that is counted by the minute.
MOST_TIMES_THROTTLED = 8
# A server that drips bytes never trips a time-out, and would hold the layer's lock for ever.
SLOWEST_BYTES_PER_S = 1024
SLOW_START_S = 300
MOST_QUOTED_CHARACTERS = 400

Taken = TypeVar("Taken")


class RetryPolicy:
    """How often and how long to retry one request."""

    def __init__(self) -> None:
        self._pauses, self._waited_s, self._throttled = iter(PAUSES_S), 0.0, 0

    def pause_after(self, bad: BadReplyError) -> float | None:
        """Count a failed try, and return the seconds until the next, or None to give up."""
        if bad.failure_kind is not FailureKind.BUSY:
            return None if bad.failure_kind is FailureKind.REFUSED else next(self._pauses, None)
        backoff_s = min(max(self._waited_s, PAUSES_S[0]), LONGEST_PAUSE_S)
        pause_s = backoff_s if bad.wait_s is None else max(bad.wait_s, PAUSES_S[0])
        self._waited_s += max(pause_s, 1)
        self._throttled += bad.status != 202
        is_spent = self._waited_s > MOST_WAIT_S or self._throttled > MOST_TIMES_THROTTLED
        return None if is_spent else pause_s


class Client:
    """The requests for one source, with its headers and retries. Threads may share a client.

    Args:
        url: The source's address.
        headers: Sent to the origin of `url`, and to no other host.
        hurried: Try each request once, and all of them within `STAMP_TIMEOUT_S`, as for a stamp.
        linked_from: The user's own address, if `url` is a link that was found there. Each request
            is then checked as a redirect from that address, whose origin alone gets the headers.
    """

    def __init__(
        self,
        url: str,
        headers: Mapping[str, str],
        *,
        hurried: bool = False,
        linked_from: str | None = None,
    ) -> None:
        self.url, self._origin, self._is_link = url, linked_from or url, linked_from is not None
        self._headers = {**_login_in(self._origin), **headers}
        self.tries_once = hurried
        self._deadline = time.monotonic() + STAMP_TIMEOUT_S if hurried else None
        self._not_before = 0.0
        self._closing = threading.Event()
        self._sessions: dict[int, GuardedSession] = {}
        self.has_had_trouble = False

    @classmethod
    def of(cls, settings: SourceSettings, *, hurried: bool = False) -> Self:
        """Return a client for the source that these settings describe."""
        address, linked_from = settings.address, settings.linked_from
        return cls(address, settings.headers, hurried=hurried, linked_from=linked_from)

    @property
    def may_have_secrets(self) -> bool:
        """Whether requests carry a login, headers or parameters, which links may repeat."""
        return bool(self._headers or query_of(self.url).keys() - {"f"})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        for session in [*self._sessions.values()]:
            session.close()

    def request(
        self,
        url: str,
        take: Callable[[requests.Response], Taken],
        *,
        method: str = "GET",
        accept: str = "*/*",
        is_link: bool = False,
        no_retry: Collection[FailureKind] = (),
    ) -> Taken:
        """Make a request, with retries, and return what `take` makes of the reply.

        Args:
            take: Reads a reply whose status is 200. It may raise `BadReplyError` to fail that try.
            is_link: Whether the server gave this address, which is then checked as a redirect is.
            no_retry: The failure kinds to raise at once, since the caller will deal with them.

        Raises:
            FetchError: The server's answer, or the lack of one, is final.
        """
        policy = RetryPolicy()
        while not self._closing.wait(max(self._not_before - time.monotonic(), 0)):
            try:
                return self._try(method, url, accept, is_link, take)
            except LIBRARY_ERRORS as error:
                bad = BadReplyError.of_exception(error)
            except BadReplyError as error:
                bad = error

            self.has_had_trouble = True
            if self.tries_once or (pause_s := policy.pause_after(bad)) is None:
                raise self._failure(bad)
            self._not_before = max(self._not_before, time.monotonic() + pause_s)  # for all threads
            if bad.failure_kind in no_retry:
                raise self._failure(bad)
            if bad.failure_kind is FailureKind.BUSY:
                progress.remark(f"waiting {pause_s:.0f} s, as the server asks")
        raise self._failure(BadReplyError("it was no longer needed", FailureKind.REFUSED))

    def _failure(self, bad: BadReplyError) -> FetchError:
        words = without_secrets(bad.words, self.url, self._headers)
        wait = f", and it asks us to wait {bad.wait_s:,.0f} s" if bad.wait_s else ""
        quoted = f" {server_says(words)}" if words.strip() else ""
        message = f"{shown(self.url)} could not be fetched: {bad.reason}{wait}.{quoted}"
        return FetchError(message, bad)

    def _try(
        self,
        method: str,
        url: str,
        accept: str,
        is_link: bool,
        take: Callable[[requests.Response], Taken],
    ) -> Taken:
        timeout = max(self._deadline - time.monotonic(), 0.01) if self._deadline else TIMEOUT_S
        headers = {"Accept": accept, "User-Agent": _user_agent()}
        with ExitStack() as stack:
            stack.enter_context(queries_kept_out_of_logs())
            session = self._session()
            session.begin(is_link=is_link or self._is_link)
            response = stack.enter_context(
                session.request(method, url, headers=headers, timeout=timeout, stream=True)
            )

            if (status := response.status_code) == 200:
                return take(response)
            words = words_in(response.raw.read1(LONGEST_BYTES, decode_content=True) or b"")
            retry_after = response.headers.get("Retry-After")
            bad = BadReplyError.of_status(f"HTTP {status}", status, words, retry_after)
            bad.header_names = [name.lower() for name in response.headers]
            raise bad

    def _session(self) -> GuardedSession:
        """Return this thread's own session, which keeps its connection open."""
        thread = threading.get_ident()
        if thread not in self._sessions:
            self._sessions[thread] = GuardedSession(self._origin, self._headers)
        return self._sessions[thread]

    def blocks(self, response: requests.Response, *, decode: bool = True) -> Iterator[bytes]:
        """Yield a reply's body in blocks, and time out if it comes too slowly.

        `decode` says whether to undo its Content-Encoding, such as gzip.
        """
        began, size = time.monotonic(), 0
        while block := response.raw.read1(BLOCK, decode_content=decode):
            size += len(block)
            if time.monotonic() > (self._deadline or due_by(began, size)) or self._closing.is_set():
                raise urllib3.exceptions.TimeoutError
            yield block

    def body(self, response: requests.Response) -> bytes:
        """Return the whole body of a service's reply, which is held in memory.

        Raises:
            BadReplyError: The body is past the limit on size, or reports an error.
        """
        blocks, size = [], 0
        for block in self.blocks(response):
            blocks.append(block)
            if (size := size + len(block)) > limits.REPLY_BYTES:
                raise BadReplyError(f"a reply is past the limit of {limits.REPLY_BYTES >> 20} MiB")
        require_no_error(body := b"".join(blocks))
        return body

    def json(self, url: str) -> dict[str, Any]:
        """Fetch a URL, and return the JSON object that it gives."""
        return self.request(
            url, lambda reply: parse_json(self.body(reply), dict), accept="application/json"
        )


def due_by(began: float, size: int) -> float:
    """Return the time, by `time.monotonic`, at which a download must have reached `size` bytes."""
    return began + SLOW_START_S + size / SLOWEST_BYTES_PER_S


def server_says(words: str) -> str:
    """Return a sentence that quotes a server's words, on one line and cut to a readable length."""
    return f'The server says: "{" ".join(words.split())[:MOST_QUOTED_CHARACTERS]}"'


def require_no_error(body: bytes) -> None:
    """Raise `BadReplyError` if a body is the server's report of an error, whatever its status."""
    if error := error_in(body):
        reason = f"it answered with error {error.status}" if error.status else "it gave an error"
        raise BadReplyError.of_status(reason, error.status or 500, error.words)


def parse_json(body: bytes, kind: type[Taken]) -> Taken:
    """Parse a body as JSON, and raise `BadReplyError` unless it is of this Python type."""
    try:
        found = json_of(body)
    except (ValueError, RecursionError) as error:
        raise unexpected(body, "JSON", str(error)) from None
    if not isinstance(found, kind):
        raise unexpected(body, "the JSON of its protocol")
    return found


def unexpected(body: bytes, wanted: str, fault: str = "") -> BadReplyError:
    """Return the error for a body that is not what was `wanted`, such as a web page.

    `fault` is the parser's own account of what is wrong.
    """
    if b"<html" in body[:1024].lower():
        return BadReplyError("it answered with a web page", words=words_in(body))
    reason = f"its reply is cut off, or is not {wanted}"
    return BadReplyError(f"{reason} ({fault})" if fault else reason)


def _login_in(url: str) -> dict[str, str]:
    """Return the URL's user and password as an Authorization header, if it has them.

    A header is needed because the links that a server gives do not repeat the login.
    """
    user, password = get_auth_from_url(url)
    login = b64encode(f"{user}:{password}".encode()).decode()
    return {"Authorization": f"Basic {login}"} if user or password else {}


@cache
def _user_agent() -> str:
    return f"spatial-assets/{version('spatial-assets')}"
