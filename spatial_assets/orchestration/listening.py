"""Lets `run` hear from steps in its own process, without reading Dagster's log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spatial_assets.lifecycle.refresh import Refreshed

Listener = Callable[[str, "Refreshed | None"], None]
"""Called with None as a layer's step starts, and with its outcome as it ends."""

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def announce(layer: str, outcome: "Refreshed | None") -> None:
    if listener := _listener.get():
        listener(layer, outcome)


@contextmanager
def heard_by(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
