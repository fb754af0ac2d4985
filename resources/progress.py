"""Lets long work tell whoever is watching how far it has got, and what it is waiting for."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import NamedTuple

# Most waits are for a moment, and are not worth a message.
QUIET_WAIT_S = 1


def _ignore(*_: object) -> None:
    pass


class Watcher(NamedTuple):
    """The callbacks behind this module's functions."""

    begin: Callable[[str], None] = _ignore
    end: Callable[[], None] = _ignore
    advance: Callable[[int, int | None], None] = _ignore
    remark: Callable[[str], None] = _ignore
    waiting: Callable[[str], None] = _ignore
    milestone: Callable[[str], None] = _ignore


_watchers: ContextVar[tuple[Watcher, ...]] = ContextVar("watchers", default=())


@contextmanager
def working_on(layer: str) -> Iterator[None]:
    """Tell the watchers that this layer is being worked on, until the block ends."""
    watchers = _watchers.get()
    for watcher in watchers:
        watcher.begin(layer)
    try:
        yield
    finally:
        for watcher in watchers:
            watcher.end()


def advance(done: int, total: int | None) -> None:
    """Say how many features have been read, and how many there are if that is known."""
    for watcher in _watchers.get():
        watcher.advance(done, total)


def remark(text: str) -> None:
    """Say which part of the work is under way, such as a download."""
    for watcher in _watchers.get():
        watcher.remark(text)


def waiting(sentence: str) -> None:
    """Say that the work is held up, and by what. This is shown even where progress is not."""
    for watcher in _watchers.get():
        watcher.waiting(sentence)


def milestone(sentence: str) -> None:
    """Say how far the work on many layers has got."""
    for watcher in _watchers.get():
        watcher.milestone(sentence)


@contextmanager
def waiting_if_slow(sentence: str) -> Iterator[None]:
    """Say what a blocking call is waiting for, unless it returns within a moment."""
    timer = threading.Timer(QUIET_WAIT_S, copy_context().run, [waiting, sentence])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    """Add a watcher for the length of the block."""
    token = _watchers.set((*_watchers.get(), watcher))
    try:
        yield
    finally:
        _watchers.reset(token)
