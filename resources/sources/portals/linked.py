"""A source that finds its delivery's address anew each time, and hands over to another source."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from spatial_assets.resources.errors import DeliveryError
from spatial_assets.resources.formats.core.features import free_name
from spatial_assets.resources.formats.match_names import release_in
from spatial_assets.resources.sources.base import (
    ALL,
    NO_ANSWER,
    PARTS,
    Snapshot,
    Source,
    SourceSettings,
    SourceStamp,
)
from spatial_assets.resources.sources.portals.links import (
    Link,
    last_modified,
    links_at,
    of_arcgis_item,
)
from spatial_assets.resources.sources.registry import source_of
from spatial_assets.resources.sources.web.addresses import shown
from spatial_assets.resources.sources.web.client import Client
from spatial_assets.resources.sources.web.failures import FetchError
from spatial_assets.resources.storage.digests import literal_digest
from spatial_assets.wording import counted, listed

# Each link costs a request, for its date or its stamp, whenever the source is checked for changes.
MOST_ASKED_FOR_DATES, MOST_PARTS = 20, 200


@dataclass(frozen=True)
class LinkedSource(Source):
    """A page, a feed or a CKAN dataset with `link`, or the page of an ArcGIS item."""

    settings: SourceSettings

    @classmethod
    def of(cls, settings: SourceSettings) -> Self:
        return cls(settings)

    @property
    def publisher_host(self) -> str | None:
        return urlsplit(self.settings.address).hostname

    def _source(self, link: Link) -> Source:
        own = self.settings
        return source_of(replace(own, address=link.url, link=None, linked_from=own.address))

    def _chosen(self, *, hurried: bool) -> tuple[list[Link], list[Link]]:
        """Return the links to the delivery, and those to older releases."""
        pattern, where = self.settings.link, shown(self.settings.address)
        with Client.of(self.settings, hurried=hurried) as client:
            if pattern is None:
                return [of_arcgis_item(client)], []
            offered = links_at(client)
            links = [*{link.url: link for link in offered if link.fits(pattern)}.values()]
            names = listed([_title(link) for link in links])
            if not links:
                files = [*dict.fromkeys(_title(link) for link in offered if "." in link.name)]
                raise DeliveryError(
                    f'{where} has no link that matches "{pattern}".',
                    advice=f"It links to: {listed(files, 20)}." if files else "",
                )
            if len(links) > 1 and self.settings.matches is None:
                raise DeliveryError(
                    f"`link` matches {names}. If they are versions of one file, set "
                    "`matches: newest`. If they are parts of one dataset, set `matches: all`."
                )
            if len(links) > MOST_PARTS and self.settings.matches == ALL:
                raise DeliveryError(
                    f"`link` matches {len(links):,} parts, past the limit of {MOST_PARTS}."
                )
            if len(links) == 1 or self.settings.matches == ALL:
                return sorted(links, key=lambda link: link.url), []
            if (newest := _newest(client, links)) is None:
                raise DeliveryError(
                    f"`link` matches {names}, and no name or date shows which is the newest. "
                    "Narrow the pattern in `link` so that it matches just one file."
                )
        return [newest], [link for link in links if link != newest]

    def layer_names(self) -> list[str]:
        links, _ = self._chosen(hurried=False)
        return self._source(links[0]).layer_names() if len(links) == 1 else []

    def stamp(self) -> SourceStamp:
        try:
            links, older = self._chosen(hurried=True)
        except FetchError as error:
            if not error.is_no_answer:
                raise
            return SourceStamp("", NO_ANSWER, exact=False)
        return _together([self._source(link).stamp() for link in links], older)

    def snapshot(self, folder: Path) -> Snapshot:
        links, older = self._chosen(hurried=False)
        if self.settings.matches != ALL:
            snapshot = self._source(links[0]).snapshot(folder)
            return replace(snapshot, stamp=_together([snapshot.stamp], older))

        parts, names, snapshots = folder / PARTS, [], []
        parts.mkdir(parents=True)
        for link in links:
            snapshots.append(got := self._source(link).snapshot(folder / "part"))
            # Two files of one name go into folders, so that each keeps its ending and sidecars.
            is_taken = (parts / got.path.name).exists()
            target = (
                parts / free_name("more", [each.name for each in parts.iterdir()])
                if is_taken
                else parts
            )
            target.mkdir(exist_ok=True)
            for file in [*got.path.parent.iterdir()]:
                file.rename(target / file.name)
            names.append((target / got.path.name).relative_to(parts).as_posix())
        (folder / "part").rmdir()

        content = literal_digest(
            [*zip(names, (each.content_hash for each in snapshots), strict=True)]
        )
        return Snapshot(parts, content, _together([each.stamp for each in snapshots], older))


def _title(link: Link) -> str:
    return link.name if "." in link.name or not link.text else link.text


def _together(stamps: Sequence[SourceStamp], older: Sequence[Link]) -> SourceStamp:
    """Return one stamp for the sources of some links."""
    if any(stamp.fingerprint == NO_ANSWER for stamp in stamps):
        return SourceStamp("", NO_ANSWER, exact=False)
    name = stamps[0].name if len(stamps) == 1 else counted(len(stamps), "part")
    fingerprint = literal_digest([stamp.fingerprint for stamp in stamps])
    exact = all(stamp.exact for stamp in stamps)

    def called(link: Link) -> str:
        # In a feed or a CKAN dataset, every release may have the same file name.
        if link.name == name:
            return link.text or shown(link.url)
        return _title(link)

    return SourceStamp(name, fingerprint, exact, tuple(map(called, older)))


def _newest(client: Client, links: Sequence[Link]) -> Link | None:
    """Return the newest link, or None if nothing shows which link that is.

    The first kind of date that every link has, and on which they differ, decides. Dates in names
    go before modification times, since publishers often upload an old release again.
    """

    def evidence() -> Iterator[list[Any]]:
        yield [release_in(link.name) for link in links]
        yield [release_in(link.text) for link in links]
        yield [release_in(urlsplit(link.url).path) for link in links]
        yield [link.modified for link in links]
        if len(links) <= MOST_ASKED_FOR_DATES:
            yield [last_modified(client, link) for link in links]

    for dates in evidence():
        if None not in dates and len({*dates}) > 1:
            latest = [link for link, date in zip(links, dates, strict=True) if date == max(dates)]
            return latest[0] if len(latest) == 1 else _newest(client, latest)
    return None
