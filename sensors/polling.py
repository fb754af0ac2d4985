"""When a source is next looked at. Someone else's server is not asked at every tick."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple


class Polling(NamedTuple):
    """How often to ask a source that is not asked at every tick."""

    every_s: float
    address: str
    """A digest of the source's address, so that a source that was edited is asked without delay."""


class LastPoll(NamedTuple):
    """When a source last answered, as a Unix time, and the digest of its address at that time."""

    at: float
    address: str


@dataclass(frozen=True)
class PollSchedule:
    """Which sources to ask at a tick, given each source's interval and its last poll."""

    polling: Mapping[str, Polling]
    """The intervals of the sources that are not asked at every tick."""
    looks: Mapping[str, LastPoll]

    def due(self, names: Collection[str], now: float) -> list[str]:
        """Return the named sources that are to be asked now.

        The sources that have waited longest come first, since a tick may not get through them all.
        """

        def last_at(name: str) -> float:
            look, polling = self.looks.get(name), self.polling.get(name)
            return look.at if look and polling and look.address == polling.address else 0

        waited = (
            name
            for name in names
            if name not in self.polling or now - last_at(name) >= self.polling[name].every_s
        )
        return sorted(waited, key=last_at)

    def after(
        self, answered: Collection[str], again: Collection[str], now: float
    ) -> dict[str, LastPoll]:
        """Return the last polls to remember after a tick at which these sources `answered`.

        The sources in `again` are left out, so that they are asked at the next tick too.
        """
        looks = {
            name: LastPoll(now, each.address)
            for name, each in self.polling.items()
            if name in answered
        }
        kept = {**self.looks, **looks}
        return {name: kept[name] for name in self.polling if name in kept and name not in again}
