"""Who is yet to be told of which notices."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Self

from spatial_assets.pipeline.project import Project
from spatial_assets.resources.ledger import notices
from spatial_assets.resources.ledger.tables import Notice, SendingFailure, now
from spatial_assets.resources.messaging import Address
from spatial_assets.wording import counted

# A notice that ended this long ago, and still could not be sent, is given up.
GIVEN_UP_AFTER = timedelta(days=30)


def addresses_of(project: Project, layer: str | None = None) -> list[Address]:
    """Return the project's addresses, followed by the layer's own if it is configured."""
    lists = {"`notify`": project.config.notify}
    if layer in project.config.layers:
        lists[f"the `notify` of {layer}"] = project.config.layers[layer].notify
    found = (
        Address(written.get_secret_value(), f"entry {number} of {key}")
        for key, entries in lists.items()
        for number, written in enumerate(entries, 1)
    )
    return [*dict.fromkeys(found)]


def all_addresses(project: Project) -> list[Address]:
    """Return each address of the project and of its layers, once."""
    layers = [name for name, layer in project.config.layers.items() if layer.notify]
    return [*dict.fromkeys(a for name in (None, *layers) for a in addresses_of(project, name))]


@dataclass(frozen=True)
class Outbox:
    """A project's notices and failed messages, as the ledger had them at one moment."""

    project: Project
    notices: list[Notice]
    failures: dict[str, SendingFailure]

    @classmethod
    def read(cls, project: Project) -> Self:
        """Read the outbox from the ledger."""
        with project.ledger.read() as records:
            return cls(project, notices.every_notice(records), notices.sending_failures(records))

    @cached_property
    def untold(self) -> dict[Address, list[Notice]]:
        """The notices that each address has yet to hear of, for the addresses that have any.

        This goes by today's addresses, so a message that waits goes to an address that was mended.
        """
        found: dict[Address, list[Notice]] = {}
        for notice in self.notices:
            is_old = notice.ended_at and now() - notice.ended_at > GIVEN_UP_AFTER
            if not is_old:
                for address in addresses_of(self.project, notice.layer):
                    if notice.told.get(address.id) != notice.stage:
                        found.setdefault(address, []).append(notice)
        return found

    @property
    def finished(self) -> list[Notice]:
        """The notices that have ended, and that no address has yet to hear of."""
        untold = {notice.id for each in self.untold.values() for notice in each}
        return [notice for notice in self.notices if notice.ended_at and notice.id not in untold]

    def problems(self, *, with_untried: bool = True) -> Iterator[str]:
        """Yield a sentence for each address that has not had all its messages."""
        for address in all_addresses(self.project) if self.untold or self.failures else ():
            if problem := self.problem_of(address, with_untried=with_untried):
                yield problem

    def problem_of(self, address: Address, *, with_untried: bool = True) -> str | None:
        """Return a sentence on what this address has not been told, and why, or else None."""
        failure, waiting = self.failures.get(address.id), self.untold.get(address, ())
        events = counted(len(waiting), "event")
        if failure and not failure.has_reached_some and waiting:
            return (
                f"A message about {events} could not be sent to {address}: {failure.reason} "
                f"It has been tried since {self.project.when(failure.first_at)}, and will be tried "
                "again."
            )
        if failure and failure.has_reached_some:
            return f"The last message reached only some recipients of {address}: {failure.reason}"
        if waiting and with_untried:
            return f"A message about {events} is yet to be sent to {address}."
        return None
