"""The pages of one download: kept as they came, and shown to add up to the whole layer."""

import hashlib
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from spatial_assets.resources import limits, progress
from spatial_assets.resources.errors import ServiceError
from spatial_assets.resources.formats.pages.manifest import Manifest, PageEntry, page_file
from spatial_assets.resources.limits import require_within_limit
from spatial_assets.resources.storage.digests import digest

Hashes = NDArray[np.uint64]
# Limits on a count are round numbers, so a multiple of this may be only the server's limit.
ROUND = 50


class NotWholeError(Exception):
    """The pages do not add up to one state of the layer. Starting again may help."""

    def __init__(self, why: str, most_rows: int | None = None) -> None:
        super().__init__(why)
        self.most_rows = most_rows
        """The size of page that the server seems to be limited to."""


def hashes(values: Iterable[bytes]) -> Hashes:
    """Return a 64-bit hash of each value."""
    each = (hashlib.blake2b(value, digest_size=8).digest() for value in values)
    return np.frombuffer(b"".join(each), "<u8")


def may_be_limit(count: int) -> bool:
    """Whether a count is a round number, and so may be only the server's limit."""
    return count > 0 and count % ROUND == 0


@dataclass(frozen=True)
class Page:
    """The features in one reply of a service, and what the reply says of the rest."""

    body: bytes
    """The reply as it is to be stored, without any link that could repeat a secret."""
    contents: Hashes
    """A hash of each feature, without its id."""
    ids: Hashes | None = None
    """A hash of each feature's id, or None if the features have no separate ids."""
    crs: str | None = None
    """The CRS that the reply itself states."""
    matched: int | None = None
    """How many features the reply says there are, on all pages together."""
    next_link: str | None = None
    is_cut: bool = False
    """Whether the reply says that more features match than it holds."""

    def __len__(self) -> int:
        return len(self.contents)

    @property
    def keyed(self) -> Hashes:
        """A hash of each feature together with its id.

        A plain sum of the two hashes would not show two rows that swapped their ids.
        """
        if self.ids is None:
            return self.contents
        return self.contents + self.ids * (self.contents | np.uint64(1))


class Download:
    """The pages fetched so far, which are written to `folder` and checked against each other.

    It keeps 16 bytes a feature in memory. `count` is the number of features that the service says
    it has, or None if it does not say.
    """

    def __init__(self, folder: Path, count: int | None) -> None:
        self.folder, self.count = folder, count
        self.clear()

    def clear(self) -> None:
        """Forget every page, and start with an empty folder."""
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        self.pages: list[PageEntry] = []
        self.rows = 0
        self.first: Page | None = None
        self.last: Page | None = None
        self.has_stable_ids = True
        self.is_behind = False
        """Whether the server has said that these rows are out of date."""
        self._contents, self._keyed = bytearray(), bytearray()
        self._seen: set[bytes] = set()
        self._bytes = 0

    @property
    def crs(self) -> str | None:
        """The CRS that the pages state, if any of them does."""
        return self.first.crs if self.first else None

    @property
    def has_sure_count(self) -> bool:
        """Whether `count` can be trusted as the size of the whole layer.

        A server may count no further than the most features that it gives at once.
        """
        if self.count is None or self.rows > self.count or may_be_limit(self.count):
            return False
        return self.first is None or self.count != len(self.first)

    def is_repeat(self, page: Page) -> bool:
        """Whether a page with just these features, in this order, has been added already."""
        return _page_hash(page) in self._seen

    def joins_on(self, page: Page) -> bool:
        """Whether a page begins with the last feature that we have, as it was asked to.

        If that feature comes with another id or with none, this sets `has_stable_ids` to False.
        """
        assert self.last
        if not len(page):
            return False
        has_same_id = (
            page.ids is not None and self.last.ids is not None and page.ids[0] == self.last.ids[-1]
        )
        if page.contents[0] == self.last.contents[-1]:
            self.has_stable_ids &= bool(has_same_id)
            return True
        # In a feed that comes in one reply, the feature may have changed since that reply.
        return bool(has_same_id) and len(page) == len(self.pages) == 1

    def add(self, page: Page, overlap: int = 0) -> None:
        """Store a page, whose first `overlap` features repeat the end of the page before.

        Raises:
            NotWholeError: The CRS has changed, or there are more features than the page counts.
            ServiceError: There are too many pages.
        """
        if self.first and page.crs and self.first.crs is None:
            self.first = replace(self.first, crs=page.crs)
        if self.first and page.crs not in (None, self.first.crs):
            raise NotWholeError("its CRS changed from one page to the next")
        if len(self.pages) == limits.PAGES:
            raise ServiceError(
                f"The service still has more pages at the limit of {limits.PAGES:,}."
            )

        self._bytes += len(page.body)
        require_within_limit(self.folder.stem, self._bytes)
        page_file(self.folder, len(self.pages)).write_bytes(page.body)

        self.pages.append(PageEntry(len(page), overlap))
        self._seen.add(_page_hash(page))
        self._contents += page.contents[overlap:].tobytes()
        self._keyed += page.keyed[overlap:].tobytes()
        self.first, self.last = self.first or page, page
        self.rows += len(page) - overlap

        if page.matched is not None:
            self.count = max(self.count or 0, page.matched)
            if len(page) < page.matched < self.rows and not may_be_limit(page.matched):
                raise NotWholeError(f"it counts {page.matched:,} features, but gives more")

        progress.remark("downloading")
        progress.advance(self.rows, self.count)

    def require_same_start(self, again: Page) -> None:
        """Raise `NotWholeError` if the first page, fetched again, does not begin as it did.

        This shows an edit of all rows at once, where nothing else that the service gives would.
        """
        assert self.first
        rows = min(len(again), len(self.first))
        if not rows or not np.array_equal(again.contents[:rows], self.first.contents[:rows]):
            raise NotWholeError("its first page changed during the download")

    def finish(self, manifest: Manifest) -> str:
        """Write the manifest, and return a content hash that ignores the rows' order and paging.

        Raises:
            NotWholeError: There are fewer features than were counted, or one came on two pages.
        """
        if self.count and self.rows < self.count:
            raise NotWholeError(f"it counts {self.count:,} features, but gives {self.rows:,}")
        contents, keyed = (np.frombuffer(each, "<u8") for each in (self._contents, self._keyed))
        self._require_each_once(keyed if self.has_stable_ids else contents)

        manifest = replace(manifest, has_ids=manifest.has_ids and self.has_stable_ids)
        (rows := keyed if manifest.has_ids else contents).sort()
        replace(manifest, pages=self.pages).write(self.folder)
        return digest([manifest.to_dict(), hashlib.sha256(rows.data).hexdigest()])

    def _require_each_once(self, keys: Hashes) -> None:
        """Raise `NotWholeError` if a feature is on two pages.

        Equal rows within a page are the publisher's own. Across pages, a repeat has taken the place
        of a feature that was lost.
        """
        ordered = np.sort(keys)
        if (ordered[1:] != ordered[:-1]).all():
            return
        ends = np.cumsum([page.rows - page.overlap for page in self.pages])
        order = np.argsort(keys, kind="stable")
        same = np.flatnonzero(ordered[1:] == ordered[:-1])
        earlier, later = (np.searchsorted(ends, order[same + n], "right") for n in (0, 1))
        # Rows with no ids that are sorted by their values lie side by side, if they are equal.
        repeats = np.flatnonzero((earlier != later) & (order[same + 1] - order[same] > 1))
        if len(repeats):
            first, second = earlier[repeats[0]] + 1, later[repeats[0]] + 1
            raise NotWholeError(f"page {second:,} repeats a feature of page {first:,}")


def _page_hash(page: Page) -> bytes:
    return hashlib.blake2b(page.keyed.tobytes(), digest_size=16).digest()
