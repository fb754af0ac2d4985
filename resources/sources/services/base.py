"""What the services share. A protocol says how to stamp a layer, and how to page through it."""

import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Self
from urllib.parse import urlsplit

from spatial_assets.resources import progress
from spatial_assets.resources.errors import DeliveryError, ServiceError, SpatialAssetsError
from spatial_assets.resources.formats.core.features import ReadOptions
from spatial_assets.resources.formats.pages.manifest import SUFFIX, Manifest
from spatial_assets.resources.sources.base import (
    NO_ANSWER,
    OtherLayer,
    Snapshot,
    Sought,
    Source,
    SourceSettings,
    SourceStamp,
    likeness,
)
from spatial_assets.resources.sources.services.download import Download, NotWholeError
from spatial_assets.resources.sources.web.addresses import query_of, shown
from spatial_assets.resources.sources.web.client import Client
from spatial_assets.resources.sources.web.failures import FetchError
from spatial_assets.resources.storage.digests import digest
from spatial_assets.resources.storage.store import storage_failures
from spatial_assets.wording import listed

# A layer that was edited during a download has often come to rest by the next.
ATTEMPTS = 3
MOST_LISTED_LAYERS = 50
# In the search for a layer that has moved, this many others are asked for counts and columns.
MOST_DESCRIBED = 20


@dataclass(frozen=True)
class ServiceStamp:
    """What a service says of a layer without a download, by which a change is noticed."""

    name: str
    count: int | None
    """The number of features, or None if the service does not say."""
    facts: object = None
    """Whatever else changes with the layer, as JSON."""
    exact: bool = False
    """Whether every edit of the layer changes this stamp."""
    is_behind: bool = False
    """Whether the server says that its rows are older than these facts, as a replica's may be."""
    columns: Sequence[str] = ()
    """The names of the layer's columns, if the service has given them."""


class Service(ABC):
    """A protocol for reading a layer. An instance serves one stamp, or one try at a download."""

    def __init__(self, client: Client, reading: ReadOptions) -> None:
        self.client, self.url, self.layer = client, client.url, reading.layer
        self.reading = reading
        self.pasted = {name.lower(): value for name, value in query_of(self.url).items()}
        """The parameters in the address as the user gave it, by their names in lower case."""

    @abstractmethod
    def layers(self) -> Mapping[str, str]:
        """Return the title of each layer, by its name. Empty if the address names a layer."""

    @abstractmethod
    def stamp(self) -> ServiceStamp:
        """Ask the server for the layer's stamp. Each call asks again."""

    @abstractmethod
    def download(self, download: Download) -> Manifest:
        """Add every page of the layer to the download, and return the manifest for reading them.

        `stamp` is called first, so this may use what that has learnt of the layer.

        Raises:
            NotWholeError: The pages do not fit together.
        """

    def other_layers(self) -> Iterator[OtherLayer]:
        """Yield the layers to which this one may have moved."""
        yield from ()

    def choose(self, layers: Mapping[str, str]) -> str:
        """Return the name of the layer that `layer:` means, by its name or its title.

        Without `layer:`, the service must offer just one layer.

        Raises:
            DeliveryError: No layer fits, or several do.
        """
        wanted = (self.layer or "").casefold()
        if self.layer is None and len(layers) == 1:
            return next(iter(layers))
        if self.layer is not None and self.layer in layers:
            return self.layer

        found = [
            name
            for name, title in layers.items()
            if wanted and wanted in map(str.casefold, (name, name.rpartition(":")[2], title))
        ]
        if len(found) == 1:
            return found[0]

        where = shown(self.url)
        if not layers:
            raise DeliveryError(f"{where} offers no layer of features.")
        each = [n if title in ("", n) else f"{n} ({title})" for n, title in layers.items()]
        choices = listed(each, MOST_LISTED_LAYERS)
        if self.layer is None:
            raise DeliveryError(
                f"{where} offers several layers: {choices}. "
                "Choose one with `layer:` in layers.yaml or --layer."
            )
        raise DeliveryError(f'{where} has no single layer "{self.layer}". It offers: {choices}.')

    def not_this_service(self, protocol: str) -> DeliveryError:
        """Return the error for an address that does not answer as this protocol does."""
        return DeliveryError(
            f"{shown(self.url)} does not answer as {protocol} does. If the address is that of a "
            "file, set `service: download`."
        )


@dataclass(frozen=True)
class ServiceSource(Source):
    """A source that is a layer of a web service. Each subclass names its `protocol`."""

    settings: SourceSettings
    protocol: ClassVar[type[Service]]

    @classmethod
    def of(cls, settings: SourceSettings) -> Self:
        return cls(settings)

    @property
    def publisher_host(self) -> str | None:
        return urlsplit(self.settings.address).hostname

    @contextmanager
    def _client(self, *, hurried: bool = False) -> Iterator[Client]:
        """Give a client, and turn any error that a malformed reply causes into a `ServiceError`."""
        try:
            with Client.of(self.settings, hurried=hurried) as client:
                yield client
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            # One publisher's odd reply must not keep the other sources from being stamped.
            raise ServiceError(
                f"{shown(self.settings.address)} could not be fetched: a reply does not have the "
                f"form of its protocol ({type(error).__name__}: {error})."
            ) from error

    def layer_names(self) -> list[str]:
        """Return the layers' names, with a unique title in place of a name that is a number."""
        with self._client() as client:
            layers = self.protocol(client, replace(self.settings.reading, layer=None)).layers()
        titles = [*layers.values()]
        return [t if n.isdigit() and titles.count(t) == 1 else n for n, t in layers.items()]

    def other_layers(self, sought: Sought) -> list[OtherLayer]:
        """Return the server's layers that may be the sought one, the closest in count first.

        This makes one request at a time, and stops if the server is slow or busy.
        """
        others, gaps = list[OtherLayer](), dict[OtherLayer, int]()
        try:
            with self._client() as client:
                client.tries_once = True
                others += self.protocol(client, self.settings.reading).other_layers()
        except SpatialAssetsError:
            return []

        # The sort is stable, so among equal names the likelier service stays first.
        others.sort(key=lambda other: -likeness(other.name, sought.name))
        for other in others[:MOST_DESCRIBED]:
            reading = replace(self.settings.reading, layer=other.layer)
            settings = replace(self.settings, address=other.address or self.settings.address)
            try:
                with replace(self, settings=settings)._client(hurried=True) as client:
                    stamp = self.protocol(client, reading).stamp()
            except SpatialAssetsError as error:
                if isinstance(error, FetchError) and error.is_no_answer:
                    break
                continue
            if sought.may_be(stamp.count, stamp.columns):
                gaps[other] = abs((stamp.count or 0) - sought.count)
        return sorted(gaps, key=gaps.__getitem__)

    def stamp(self) -> SourceStamp:
        try:
            with self._client(hurried=True) as client:
                return self._stamp(self.protocol(client, self.settings.reading).stamp())
        except FetchError as error:
            if not error.is_no_answer:
                raise
            return SourceStamp("", NO_ANSWER, exact=False)

    def _stamp(self, stamp: ServiceStamp) -> SourceStamp:
        what = [self.settings.address, self.settings.reading.layer, stamp.count, stamp.facts]
        if stamp.is_behind:  # so that the layer is fetched again once the server has caught up
            return SourceStamp(stamp.name, digest([*what, "behind"]), exact=False)
        return SourceStamp(stamp.name, digest(what), stamp.exact)

    def snapshot(self, folder: Path) -> Snapshot:
        """Download every page, and start again if they do not add up, `ATTEMPTS` times at most."""
        with self._client() as client, storage_failures(folder):
            for _ in range(ATTEMPTS):
                try:
                    return self._download(self.protocol(client, self.settings.reading), folder)
                except NotWholeError as error:
                    fault = error
                    shutil.rmtree(folder, ignore_errors=True)
                finally:
                    progress.remark("")
        where = shown(self.settings.address)
        raise ServiceError(f"{where} could not be fetched whole in {ATTEMPTS} tries: {fault}.")

    def _download(self, service: Service, folder: Path) -> Snapshot:
        before = service.stamp()
        name = re.sub(r"[^\w-]", "_", before.name)[:50] or "layer"
        download = Download(folder / (name + SUFFIX), before.count)
        manifest = service.download(download)
        # One reply shows one moment, so a feed of one page can be fetched even if it never rests.
        if len(download.pages) > 1 and service.stamp() != before:
            raise NotWholeError("it was edited during the download")
        stamp = replace(before, is_behind=before.is_behind or download.is_behind)
        return Snapshot(download.folder, download.finish(manifest), self._stamp(stamp))
