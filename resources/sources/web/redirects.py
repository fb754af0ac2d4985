"""Follow a publisher's redirects and links, with a guard on where they lead.

A public server cannot lead us into a private network, and a source's headers go to no other origin.
"""

import logging
import re
import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter
from requests.utils import get_netrc_auth, select_proxy

from spatial_assets.resources.errors import ServiceError
from spatial_assets.resources.sources.web.addresses import is_same_origin

_NAT64 = ip_network("64:ff9b::/96")
_changing_filters = threading.Lock()

Address = IPv4Address | IPv6Address


@contextmanager
def queries_kept_out_of_logs() -> Iterator[None]:
    """Hide the query of each URL that urllib3 logs from this thread, during the block.

    urllib3 logs whole URLs. Its loggers are shared, so other threads' lines are left alone.
    """
    ours = threading.get_ident()

    def hide(record: logging.LogRecord) -> bool:
        if threading.get_ident() == ours:
            record.msg, record.args = re.sub(r"\?\S+", "?***", record.getMessage()), ()
        return True

    loggers = [logging.getLogger(f"urllib3.{name}") for name in ("connection", "connectionpool")]
    # Each time a new list, because another thread may be going through the old one.
    with _changing_filters:
        for logger in loggers:
            logger.filters = [*logger.filters, hide]
    try:
        yield
    finally:
        with _changing_filters:
            for logger in loggers:
                logger.filters = [other for other in logger.filters if other is not hide]


def is_public(address: Address) -> bool:
    """Whether an IP address is that of a single host on the public internet."""
    return address.is_global and not address.is_multicast


def may_follow(origin: Address | None, target: Address) -> bool:
    """Whether a redirect from one IP address may lead to another.

    Only a private host may lead to a private one, and a link-local address is reached only from
    itself. `origin` is None for a host that only a proxy can resolve, which counts as public.
    """
    if isinstance(target, IPv6Address):
        wrapped = IPv4Address(target.packed[-4:]) if target in _NAT64 else None
        target = target.ipv4_mapped or target.sixtofour or wrapped or target
    if target.is_link_local:  # where clouds hand out credentials
        return target == origin
    return is_public(target) or (origin is not None and not is_public(origin))


class GuardedSession(requests.Session):
    """A session that checks each redirect, and sends `headers` only to the source's origin."""

    def __init__(self, origin: str, headers: Mapping[str, str]) -> None:
        super().__init__()
        self._guard = _RedirectGuard(origin, headers)
        for scheme in ("http://", "https://"):
            self.mount(scheme, self._guard)

    def begin(self, *, is_link: bool) -> None:
        """Get ready for a new request. Call this before each one.

        A link that the server gave is checked as a redirect from the source's own address.
        """
        self._guard.begin(is_link=is_link)

    def rebuild_auth(self, prepared_request: Any, response: Any) -> None:
        """Drop the login on a redirect to another host, unless .netrc names that host.

        The `default` entry of .netrc is not meant for whichever host a publisher may name.
        """
        super().rebuild_auth(prepared_request, response)  # type: ignore[no-untyped-call]
        url = prepared_request.url
        is_named = get_netrc_auth(url) != get_netrc_auth("http://unnamed.invalid")
        is_elsewhere = self.should_strip_auth(response.request.url, url)  # type: ignore[no-untyped-call]
        if is_elsewhere and not is_named:
            prepared_request.headers.pop("Authorization", None)


class _RedirectGuard(HTTPAdapter):
    """An adapter that checks the IP addresses of each redirect before it connects.

    It serves one request and its redirects at a time. It connects to the address that it checked,
    so a second answer from DNS changes nothing.
    """

    def __init__(self, origin: str, headers: Mapping[str, str]) -> None:
        super().__init__()
        self._origin, self._headers = origin, headers
        self._is_redirect = False
        self._address: Address | None = None
        self._pinned = False

    @cached_property
    def _origin_addresses(self) -> list[Address]:
        return _resolved(urlsplit(self._origin).hostname or "")

    def begin(self, *, is_link: bool) -> None:
        self._is_redirect = is_link
        self._address = (
            max(self._origin_addresses, key=is_public, default=None) if is_link else None
        )

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> Any:
        url = urlsplit(request.url or "")
        addresses = _resolved(url.hostname or "")
        if self._is_redirect and not all(may_follow(self._address, a) for a in addresses):
            raise ServiceError(
                f"The source redirects or links to {url.hostname}, a private or link-local "
                "address. The link was not followed. If you trust that address, give it as the "
                "source."
            )
        self._is_redirect = True

        # Change a copy, or the next request would inherit these headers, and this host's cookies.
        request = request.copy()
        if is_same_origin(self._origin, request.url or ""):
            request.headers.update(self._headers)

        self._pinned = not select_proxy(request.url or "", options.get("proxies"))
        if not self._pinned:
            self._address = max(addresses, key=is_public, default=None)
            return _without_redirect_body(super().send(request, *args, **options))

        request.headers["Host"] = url.netloc.rpartition("@")[2]
        failure = requests.ConnectionError()
        for address in addresses:
            self._address = address
            try:
                return _without_redirect_body(super().send(request, *args, **options))
            except requests.ConnectionError as error:
                failure = error
        raise failure

    def build_connection_pool_key_attributes(self, *args: Any, **options: Any) -> Any:
        """Connect to the checked IP address, but verify the certificate against the host's name."""
        host, pool = super().build_connection_pool_key_attributes(*args, **options)
        if not self._pinned:
            return host, pool
        certified = {"server_hostname": host["host"]} if host["scheme"] == "https" else {}
        return {**host, "host": str(self._address)}, {**pool, **certified}


def _resolved(host: str) -> list[Address]:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except socket.gaierror:
        return []
    return [*dict.fromkeys(ip_address(entry[4][0]) for entry in found)]


def _without_redirect_body(response: requests.Response) -> requests.Response:
    if response.is_redirect:
        response.raw.close()  # requests would read it all into memory, however long
    return response
