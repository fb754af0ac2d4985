"""Ask for pages of a size that the server can bear, and join them by their offsets."""

import sys
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple, Self

from spatial_assets.resources.sources.services.download import (
    Download,
    NotWholeError,
    Page,
    may_be_limit,
)
from spatial_assets.resources.sources.web.client import Client
from spatial_assets.resources.sources.web.failures import BAD_REQUEST, FailureKind, FetchError

FIRST_SIZE, LARGEST_SIZE = 1000, 10_000
# A page grows only while it stays well within this size and this time.
PAGE_BYTES, PAGE_S = 8 * 2**20, 10
# A small layer gains nothing from a second request at a time.
EARLY_FROM_PAGES = 5
# How often a page that does not fit is asked for, before the whole download starts again.
TRIES = 3
_STRAIN = (FailureKind.FAILED, FailureKind.SLOW)
# Some servers refuse a page past their limit, and do not say what the limit is.
_TOO_LARGE = (*BAD_REQUEST, 413)

Ask = Callable[[int, int, Collection[FailureKind]], Page]
"""Fetches a page, given its start, its size, and the failure kinds that are not to be retried."""


class OffsetIgnoredError(NotWholeError):
    """The server gives its first page, and no other."""


class _Early(NamedTuple):
    """A page that was asked for while the one before it was still on its way."""

    start: int
    size: int
    page: Future[Page]


class Pager:
    """Fetches pages, growing them while the server copes and halving them when it does not.

    Once several pages have come without trouble, it asks for the next while one is still on its
    way. `largest` is the server's own limit on the features in a page, if that is known.
    """

    def __init__(self, client: Client, ask: Ask, largest: int | None = None) -> None:
        self._client, self._ask = client, ask
        self._largest = min(largest or LARGEST_SIZE, LARGEST_SIZE)
        self.size = min(FIRST_SIZE, self._largest)
        self._served = 0
        # The pages since the size last changed, and how many such pages it takes to grow the size.
        self._calm, self._calm_to_grow = 0, 1
        # What `_calm_to_grow` becomes after a failure. It doubles once for each growth that ends in
        # a failure, however often the size is then halved.
        self._calm_after_trouble = 2
        self._pool = ThreadPoolExecutor(2)
        self._early: _Early | None = None
        self._cap: int | None = None
        """The length of the latest page, if it was shorter than was asked for."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def page(
        self,
        start: int,
        require_fit: Callable[[Page], None] = lambda _: None,
        *,
        overlap: int = 0,
        end: int | None = None,
    ) -> Page:
        """Return the page that begins at offset `start`, asking for a smaller one after a failure.

        Args:
            require_fit: Raises `NotWholeError` for a page that does not fit, which is then asked
                for again, up to `TRIES` times in all.
            overlap: How many of this page's last features the next page will begin with.
            end: The offset that the layer is known to reach. Up to there, the next page may be
                asked for early.
        """
        misfits = 0
        while True:
            began = time.monotonic()
            try:
                size, page = self._next(start, overlap, end)
                require_fit(page)
            except FetchError as error:
                is_strain = error.failure_kind in _STRAIN or error.status in _TOO_LARGE
                if not is_strain or self.size == 1:
                    raise
            except NotWholeError as error:
                if (misfits := misfits + 1) == TRIES:
                    raise
                if error.most_rows:
                    self._largest = error.most_rows
            else:
                self._adapt(size, page, time.monotonic() - began)
                return page

            halved = min(self.size, self._cap or self.size) // 2
            self.size = max(min(halved, self._largest), 1)
            self._calm, self._calm_to_grow = 0, self._calm_after_trouble

    def _next(self, start: int, overlap: int, end: int | None) -> tuple[int, Page]:
        """Return the size asked for and the page, and perhaps ask early for the next page."""
        early, self._early = self._early, None
        if early and early.start != start:
            wait([early.page])  # so that no more than two are ever under way
            early = None

        size = early.size if early else max(self.size, overlap + 1)
        following = start + min(size, self._cap or size) - overlap
        is_calm = self._served >= EARLY_FROM_PAGES and not self._client.has_had_trouble
        if is_calm and end and following < end:
            page = self._pool.submit(self._ask, following, self.size, _STRAIN)
            self._early = _Early(following, self.size, page)

        if early:
            return size, early.page.result()
        return size, self._ask(start, size, _STRAIN if self.size > 1 else ())

    def _adapt(self, size: int, page: Page, seconds: float) -> None:
        """Set the size of the next page, from the bytes and the time that this one took."""
        self._served, self._calm = self._served + 1, self._calm + 1
        self._cap = len(page) if 1 < len(page) < size else None
        if len(page.body) > PAGE_BYTES:
            self.size = max(len(page) * PAGE_BYTES // len(page.body), 2)
        is_easy = 2 * len(page.body) < PAGE_BYTES and 2 * seconds < PAGE_S
        if is_easy and len(page) == size == self.size and self._calm >= self._calm_to_grow:
            self.size, self._calm = min(2 * size, self._largest), 0
            self._calm_after_trouble = 2 * self._calm_to_grow


def page_by_offset(pager: Pager, download: Download) -> None:
    """Add pages to the download until the server has no more, whatever count it has given.

    It goes on from the rows that the download already has. Each page starts with the last feature
    of the one before. That shows an offset that is ignored, a feature that was left out, and any
    edit that shifts the rest.
    """
    while _add_next(pager, download):
        pass
    if len(download.pages) > 1:
        download.require_same_start(pager.page(0))


def _add_next(pager: Pager, download: Download) -> bool:
    """Add the next page to the download, and return whether there was one."""
    # A server that can give only one feature at a time leaves no room for an overlap.
    overlap = int(download.last is not None and len(download.last) > 1 and pager.size > 1)
    page = _continuation(pager, download, overlap)
    is_counted = download.rows == download.count and download.has_sure_count
    if len(page) <= overlap and not is_counted:
        page, overlap = _continuation(pager, download, 0), 0
    if len(page) <= overlap:
        return False
    download.add(page, overlap)
    return True


def _continuation(pager: Pager, download: Download, overlap: int) -> Page:
    """Return the next page, which must begin with the download's last feature if `overlap` is 1."""
    number = len(download.pages) + 1

    def require_fit(page: Page) -> None:
        if overlap and download.joins_on(page):
            return
        first = download.first
        if first and len(page) and page.contents[0] == first.contents[0]:
            raise OffsetIgnoredError("it gives its first page again when asked for a later one")
        if overlap:
            raise NotWholeError(
                f"page {number:,} does not begin where the one before it ended, so the layer was "
                "edited, or has no steady order, or a feature was left out"
            )

    end = download.count if download.has_sure_count else sys.maxsize
    return pager.page(download.rows - overlap, require_fit, overlap=overlap, end=end)


def require_whole_without_paging(download: Download, cap: int | None) -> None:
    """Raise `NotWholeError` if a download of one reply may be only the start of the layer.

    This is for a server that cannot be asked whether there is more. `cap` is the most features that
    it says it gives in one reply, or None if it does not say.
    """
    if download.count is not None and download.rows < download.count:
        raise NotWholeError(
            f"it gives {download.rows:,} of its {download.count:,} features, and no later page"
        )
    if download.last and download.last.is_cut:
        raise NotWholeError(f"it has more than the {download.rows:,} features that it will give")
    if download.rows == cap or (cap is None and may_be_limit(download.rows)):
        raise NotWholeError(
            f"it gives {download.rows:,} features, which may be only its limit, and no later page"
        )
