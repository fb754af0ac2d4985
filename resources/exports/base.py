"""The interface of an export. `registry.py` lists the kinds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from checks.core.report import Report
from resources.store import Store


@dataclass(frozen=True)
class Content:
    """A version, on this machine's disk."""

    version: str
    artifact: Path
    report: Report
    scratch: Path
    confirm_lock: Callable[[], object]
    """To be called just before anything that readers can see is changed."""


@dataclass(frozen=True)
class Export(ABC):
    layer: str
    store: Store
    url: str | None = None

    url_key: ClassVar[str | None] = None
    """The top-level key of layers.yaml that gives `url`, if this kind needs one."""

    @property
    @abstractmethod
    def target(self) -> str:
        """Its name in the ledger, among the layer's exports."""

    @property
    def file(self) -> str | None:
        """Its name in the store, if it is a file."""
        return None

    @classmethod
    @abstractmethod
    def stamps(cls, exports: Sequence[Self]) -> list[str | None]:
        """For each, a cheap sign of what it holds; None if nothing. One request serves them all.

        An export holds a version for as long as its stamp is the one that it had once written.
        """

    def stamp(self) -> str | None:
        return self.stamps([self])[0]

    @abstractmethod
    def write(self, content: Content) -> None:
        """A reader sees all of the old version or all of the new one."""
