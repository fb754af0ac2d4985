"""When a source is next looked at. Someone else's server is not asked at every tick."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple


class Polling(NamedTuple):
    every_s: float
    address: str
    """A digest. A source that was edited is looked at without delay."""


class LastPoll(NamedTuple):
    at: float
    address: str


@dataclass(frozen=True)
class PollSchedule:
    polling: Mapping[str, Polling]
    """For the sources that are not asked at every tick."""
    looks: Mapping[str, LastPoll]

    def due(self, names: Collection[str], now: float) -> list[str]:
        """Those that have waited longest come first, since a tick may not get through all."""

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
        """`again` are to be asked at the next tick too."""
        looks = {
            name: LastPoll(now, each.address)
            for name, each in self.polling.items()
            if name in answered
        }
        kept = {**self.looks, **looks}
        return {name: kept[name] for name in self.polling if name in kept and name not in again}
