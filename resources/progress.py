"""Lets long work tell whoever is watching how far it has got."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Watcher(NamedTuple):
    begin: Callable[[str], None]
    advance: Callable[[int, int | None], None]
    remark: Callable[[str], None]


_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def begin(title: str) -> None:
    if watcher := _watcher.get():
        watcher.begin(title)


def advance(done: int, total: int | None) -> None:
    if watcher := _watcher.get():
        watcher.advance(done, total)


def remark(text: str) -> None:
    """What the work is at, such as a download."""
    if watcher := _watcher.get():
        watcher.remark(text)


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)
