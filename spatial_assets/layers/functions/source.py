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
    reference: str
    root: Path
    timeout: timedelta

    @classmethod
    def of(cls, settings: SourceSettings) -> Self:
        return cls(settings.address.removeprefix(PYTHON), settings.root, settings.timeout)

    @property
    def is_remote(self) -> bool:
        return False

    def stamp(self) -> SourceStamp:
        """Only calling it shows what it would give, so this sees just an edit of its code."""
        code = source_files(self.root, self.reference)
        fingerprint = digest([self.reference, *hashes_of(code)])
        return SourceStamp(self.reference, fingerprint, exact=False)

    def snapshot(self, folder: Path) -> Snapshot:
        stamp = self.stamp()
        with storage_failures(folder):
            folder.mkdir(parents=True)
            module = "spatial_assets.layers.functions.source_worker"
            result = call(module, self.root, self.reference, folder, self.timeout)
            path = result.rename(folder / f"{self.reference.partition(':')[2]}.parquet")
            return Snapshot(path, checksum(path), stamp)
