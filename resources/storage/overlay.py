"""A store that is written in a scratch folder, and reads what it lacks from a real archive."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path

from spatial_assets.resources.storage.store import Store


@dataclass(frozen=True, kw_only=True)
class OverlayStore(Store):
    """A store that copies what its archive lacks from another store, which it never changes."""

    below: Store
    """The real store, which is only ever read."""
    _discarded: set[str] = field(default_factory=set)

    def holds(self, key: str) -> bool:
        """Whether the key is in this archive, or is in the real archive and was not discarded."""
        return super().holds(key) or self._is_below(key)

    def fetch(self, key: str, scratch: Path) -> Path:
        """Return a local path to a file or folder, copied from the real archive if need be."""
        local = self.local(key, scratch)
        if not local.exists() and self._is_below(key):
            original = self.below.fetch(key, scratch)
            local.parent.mkdir(parents=True, exist_ok=True)
            if original.is_dir():
                shutil.copytree(original, local)
            else:
                shutil.copyfile(original, local)
        return super().fetch(key, scratch)

    def discard(self, key: str) -> None:
        """Delete a folder from this archive, and hide the real archive's folder of that key."""
        self._discarded.add(key)
        super().discard(key)

    def _is_below(self, key: str) -> bool:
        return key not in self._discarded and self.below.holds(key)
