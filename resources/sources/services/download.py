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
# Limits on a count are round numbers, so such a count may be only the limit.
ROUND = 50


class NotWholeError(Exception):
    """The pages do not add up to one state of the layer. Starting again may help."""

    def __init__(self, why: str, most_rows: int | None = None) -> None:
        super().__init__(why)
        self.most_rows = most_rows
        """The size of page that the server seems to be limited to."""


def hashes(values: Iterable[bytes]) -> Hashes:
    each = (hashlib.blake2b(value, digest_size=8).digest() for value in values)
    return np.frombuffer(b"".join(each), "<u8")


def may_be_limit(count: int) -> bool:
    return count > 0 and count % ROUND == 0


@dataclass(frozen=True)
class Page:
    body: bytes
    """To keep, so without any link that could repeat a secret."""
    contents: Hashes
    """Of each feature, without its id."""
    ids: Hashes | None = None
    crs: str | None = None
    """As the reply itself says."""
    matched: int | None = None
    next_link: str | None = None
    is_cut: bool = False
    """Whether it says that more would match."""

    def __len__(self) -> int:
        return len(self.contents)

    @property
    def keyed(self) -> Hashes:
        """Of each feature with its id. A sum would not show two rows that swapped their ids."""
        if self.ids is None:
            return self.contents
        return self.contents + self.ids * (self.contents | np.uint64(1))


class Download:
    """What it keeps in memory is 16 bytes a feature."""

    def __init__(self, folder: Path, count: int | None) -> None:
        self.folder, self.count = folder, count
        self.clear()

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        self.pages: list[PageEntry] = []
        self.rows = 0
        self.first: Page | None = None
        self.last: Page | None = None
        self.has_stable_ids = True
        self._contents, self._keyed = bytearray(), bytearray()
        self._seen: set[bytes] = set()
        self._bytes = 0

    @property
    def crs(self) -> str | None:
        return self.first.crs if self.first else None

    @property
    def has_sure_count(self) -> bool:
        """A server may count no further than the most that it gives at once."""
        if self.count is None or self.rows > self.count or may_be_limit(self.count):
            return False
        return self.first is None or self.count != len(self.first)

    def is_repeat(self, page: Page) -> bool:
        return _page_hash(page) in self._seen

    def joins_on(self, page: Page) -> bool:
        """Whether its first feature is the last that we have, as it was asked to be."""
        assert self.last
        if not len(page):
            return False
        has_same_id = (
            page.ids is not None and self.last.ids is not None and page.ids[0] == self.last.ids[-1]
        )
        if page.contents[0] == self.last.contents[-1]:
            self.has_stable_ids &= bool(has_same_id)
            return True
        # In a feed that comes in one reply, the feature may have moved on since.
        return bool(has_same_id) and len(page) == len(self.pages) == 1

    def add(self, page: Page, overlap: int = 0) -> None:
        """Its first `overlap` features ended the page before."""
        if self.first and page.crs and self.first.crs is None:
            self.first = replace(self.first, crs=page.crs)
        if self.first and page.crs not in (None, self.first.crs):
            raise NotWholeError("its CRS changed from one page to the next")
        if len(self.pages) == limits.PAGES:
            raise ServiceError(f"Its pages have not ended at the limit of {limits.PAGES:,}.")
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
        """This shows an edit of all rows at once, where a service gives no other sign of one."""
        assert self.first
        rows = min(len(again), len(self.first))
        if not rows or not np.array_equal(again.contents[:rows], self.first.contents[:rows]):
            raise NotWholeError("its first page changed during the download")

    def finish(self, manifest: Manifest) -> str:
        """Returns a hash of the content, whatever the order of its rows and their paging."""
        if self.count and self.rows < self.count:
            raise NotWholeError(f"it counts {self.count:,} features, but gives {self.rows:,}")
        contents, keyed = (np.frombuffer(each, "<u8") for each in (self._contents, self._keyed))
        self._require_each_once(keyed if self.has_stable_ids else contents)
        manifest = replace(manifest, has_ids=manifest.has_ids and self.has_stable_ids)
        (rows := keyed if manifest.has_ids else contents).sort()
        replace(manifest, pages=self.pages).write(self.folder)
        return digest([manifest.to_dict(), hashlib.sha256(rows.data).hexdigest()])

    def _require_each_once(self, keys: Hashes) -> None:
        """Equal rows within a page are the publisher's. Across pages they stand for a lost one."""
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
