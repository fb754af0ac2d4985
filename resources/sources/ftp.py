"""Deliveries on an FTP server."""

import calendar
import ftplib
import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Self, TypeVar
from urllib.parse import unquote, urlsplit

from spatial_assets.resources.errors import (
    ConfigError,
    DeliveryError,
    ServiceError,
    StillArrivingError,
)
from spatial_assets.resources.formats.core.file_names import is_clutter, suffix
from spatial_assets.resources.formats.shapefile import shapefile_sidecars
from spatial_assets.resources.sources.base import (
    ALL,
    BLOCK,
    NO_ANSWER,
    PARTS,
    Snapshot,
    Source,
    SourceSettings,
    SourceStamp,
    content_hash,
    save,
    with_progress,
)
from spatial_assets.resources.sources.matches import GlobMatch, newest_first
from spatial_assets.resources.sources.web import client
from spatial_assets.resources.sources.web.addresses import shown
from spatial_assets.resources.storage.digests import literal_digest

Result = TypeVar("Result")


class _File(NamedTuple):
    name: str
    size: int | None
    modified: str | None


class _SlowError(ServiceError):
    """The server did not answer in time."""


@dataclass(frozen=True)
class FtpSource(Source):
    """A file on an FTP server. The file's name may be a glob pattern, but its folder's may not."""

    url: str = field(repr=False)
    matches: str | None = None

    @classmethod
    def of(cls, settings: SourceSettings) -> Self:
        return cls(settings.address, settings.matches)

    @property
    def publisher_host(self) -> str | None:
        return urlsplit(self.url).hostname

    @property
    def _path(self) -> PurePosixPath:
        return PurePosixPath(unquote(urlsplit(self.url.replace("?", "%3F")).path).lstrip("/"))

    @property
    def _password(self) -> str:
        return unquote(urlsplit(self.url).password or "")

    def stamp(self) -> SourceStamp:
        """Return an inexact stamp from the name, size and time of each file."""
        try:
            return self._stamp(self._session(self._datasets, client.STAMP_TIMEOUT_S, pauses=()))
        except _SlowError:
            return SourceStamp(self._path.name, NO_ANSWER, exact=False)

    def _stamp(self, datasets: list[list[_File]]) -> SourceStamp:
        # FTP's times count whole seconds, so they do not prove that nothing changed.
        return SourceStamp(datasets[0][0].name, literal_digest(self.url, datasets), exact=False)

    def snapshot(self, folder: Path) -> Snapshot:
        hashes: dict[_File, str] = {}  # so that another try goes on from the file that failed
        home = folder / PARTS if self.matches == ALL else folder

        def download(ftp: ftplib.FTP) -> list[list[_File]]:
            datasets = self._datasets(ftp)
            for file in (file for dataset in datasets for file in dataset if file not in hashes):
                hashes[file] = save(with_progress(_blocks(ftp, file)), home / file.name)
            if self._datasets(ftp) != datasets:
                raise StillArrivingError(f"{self._path.name} is still being written.")
            return datasets

        datasets = self._session(download, max(client.TIMEOUT_S), client.PAUSES_S)
        files, stamp = [file for dataset in datasets for file in dataset], self._stamp(datasets)
        for stale in {file.name for file in hashes} - {file.name for file in files}:
            (home / stale).unlink()

        if self.matches == ALL:
            return Snapshot(home, literal_digest(sorted((f.name, hashes[f]) for f in files)), stamp)
        by_ending = {suffix(PurePosixPath(file.name)): hashes[file] for file in files}
        return Snapshot(home / files[0].name, content_hash(by_ending), stamp)

    def _session(
        self, work: Callable[[ftplib.FTP], Result], timeout_s: float, pauses: tuple[float, ...]
    ) -> Result:
        """Log in, enter the source's folder, and return what `work` returns.

        After a failure that may pass, all of that is tried again, once after each of the `pauses`.
        """
        address = urlsplit(self.url)
        for pause in (0, *pauses):
            time.sleep(pause)
            try:
                with closing(ftplib.FTP(timeout=timeout_s)) as ftp:
                    ftp.connect(address.hostname or "", address.port or ftplib.FTP_PORT)
                    ftp.login(unquote(address.username or ""), self._password)
                    self._enter_folder(ftp)
                    return work(ftp)
            except (ftplib.Error, OSError, EOFError, ValueError) as error:
                failure = error
                if isinstance(error, ftplib.error_perm | ValueError):
                    break
        raise self._explained(failure)

    def _explained(self, failure: Exception) -> ServiceError:
        start = f"{shown(self.url)} could not be fetched"
        if isinstance(failure, TimeoutError):
            return _SlowError(f"{start}: it did not answer in time.")
        if isinstance(failure, ftplib.Error):
            words = str(failure).replace(self._password, "***") if self._password else str(failure)
            return ServiceError(f"{start}. {client.server_says(words)}")
        return ServiceError(f"{start}: {getattr(failure, 'strerror', None) or 'it was cut off'}.")

    def _missing(self) -> DeliveryError:
        return DeliveryError(f"source: nothing is at {shown(self.url)}.")

    def _enter_folder(self, ftp: ftplib.FTP) -> None:
        ftp.voidcmd("TYPE I")
        try:
            ftp.cwd(str(self._path.parent))
        except ftplib.error_perm:
            raise self._missing() from None

    def _datasets(self, ftp: ftplib.FTP) -> list[list[_File]]:
        """List each dataset that is to be read, as its main file and then its sidecars."""
        describe = partial(_described, ftp)
        found = [*filter(None, map(describe, self._names(ftp)))]
        if not found:
            raise self._missing()
        if self.matches != ALL:
            found = [_newest(found)]
        sidecars = (shapefile_sidecars(file.name).values() for file in found)
        return [[f, *filter(None, map(describe, s))] for f, s in zip(found, sidecars, strict=True)]

    def _names(self, ftp: ftplib.FTP) -> list[str]:
        pattern = self._path.name
        if not re.search(r"[*?\[]", pattern):
            return [pattern]
        if self.matches is None:
            raise ConfigError(
                f"source: {shown(self.url)} is a pattern. Say whether its matches are versions or "
                "parts, with `matches: newest` or `matches: all`."
            )
        names = sorted(PurePosixPath(name).name for name in ftp.nlst())
        ftp.voidcmd("TYPE I")  # a listing leaves the connection in text mode
        return [n for n in names if fnmatchcase(n, pattern) and not is_clutter(n)]


def _described(ftp: ftplib.FTP, name: str) -> _File | None:
    """Return a file's name, size and time, or None if it is not there.

    SIZE and MDTM are extensions to FTP, so a server may give no size or no time.
    """
    answers: list[str | None] = []
    for command in ("SIZE", "MDTM"):
        try:
            answers.append(ftp.sendcmd(f"{command} {name}")[4:].strip())
        except ftplib.error_perm as error:
            if str(error).startswith("550") and command == "SIZE":
                return None
            answers.append(None)
    size, modified = answers
    return _File(name, int(size) if size else None, modified)


def _newest(files: list[_File]) -> _File:
    """Return the newest file, leaving out a Shapefile's sidecars, which a pattern may match too."""
    sidecars = {name for file in files for name in shapefile_sidecars(file.name).values()}
    dated = (GlobMatch(f, f.name, _seconds(f.modified)) for f in files if f.name not in sidecars)
    newest: _File = newest_first(dated)[0].path
    return newest


def _seconds(modified: str | None) -> float:
    return calendar.timegm(time.strptime(modified[:14], "%Y%m%d%H%M%S")) if modified else 0


def _blocks(ftp: ftplib.FTP, file: _File) -> Iterator[bytes]:
    """Yield a file's bytes, and fail if they come too slowly or stop short of its size."""
    with ftp.transfercmd(f"RETR {file.name}") as connection:
        began, size = time.monotonic(), 0
        while block := connection.recv(BLOCK):
            size += len(block)
            if time.monotonic() > client.due_by(began, size):
                raise TimeoutError
            yield block
    ftp.voidresp()
    if file.size is not None and size < file.size:
        raise EOFError
