"""`source: {python: …}`: a delivery that a user's function makes."""

from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Self

from spatial_assets.layers.functions.calls import call
from spatial_assets.layers.functions.user_code import hashes_of, source_files
from spatial_assets.layers.settings.fields import PYTHON
from spatial_assets.resources.sources.base import Snapshot, Source, SourceSettings, SourceStamp
from spatial_assets.resources.storage.digests import checksum, digest
from spatial_assets.resources.storage.store import storage_failures


@dataclass(frozen=True)
class PythonSource(Source):
    """A source whose delivery is what the user's function returns, written as GeoParquet."""

    reference: str
    """The function, as `module:function`."""
    root: Path
    timeout: timedelta

    @classmethod
    def of(cls, settings: SourceSettings) -> Self:
        """Return the source for an address that is written `python://module:function`."""
        return cls(settings.address.removeprefix(PYTHON), settings.root, settings.timeout)

    @property
    def is_remote(self) -> bool:
        """False, since taking its stamp reads only local files."""
        return False

    def stamp(self) -> SourceStamp:
        """Return an inexact stamp, which changes only with the function's name and code.

        Only calling the function would show whether its result has changed.
        """
        code = source_files(self.root, self.reference)
        fingerprint = digest([self.reference, *hashes_of(code)])
        return SourceStamp(self.reference, fingerprint, exact=False)

    def snapshot(self, folder: Path) -> Snapshot:
        """Call the function in a process of its own, and keep its result in `folder`."""
        stamp = self.stamp()
        with storage_failures(folder):
            folder.mkdir(parents=True)
            module = "spatial_assets.layers.functions.source_worker"
            result = call(module, self.root, self.reference, folder, self.timeout)
            path = result.rename(folder / f"{self.reference.partition(':')[2]}.parquet")
            return Snapshot(path, checksum(path), stamp)
