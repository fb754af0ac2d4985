"""Send a message to an Apprise address, such as a mailbox, a Slack channel or a webhook."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple
from urllib.parse import unquote

from spatial_assets.resources.environment import VARIABLE, filled_in
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.storage.digests import digest
from spatial_assets.wording import duration, plain

if TYPE_CHECKING:
    from apprise import NotifyBase

# Chat services make a mention of @here, <!channel> or <at>name</at>, and a link of [text](url).
# These look-alikes mean nothing to any of them.
_INERT_IN_CHAT = str.maketrans(
    {
        "@": "\N{FULLWIDTH COMMERCIAL AT}",
        "<": "\N{FULLWIDTH LESS-THAN SIGN}",
        ">": "\N{FULLWIDTH GREATER-THAN SIGN}",
    }
)
# Apprise escapes a text after we have fitted it to the service's limit, which makes it longer.
USABLE_LENGTH = 0.85
# A shorter part of an address, such as a flag's value, is no secret and may be an ordinary word.
SHORTEST_SECRET = 4
_PASSWORD = re.compile(r"(?<=://)[^/]*@|\bpass\w*=[^&]*")


class Message(NamedTuple):
    """A plain text to send. `body` takes the most characters that the service allows."""

    title: str
    body: Callable[[int], str]
    tone: Literal["info", "success", "warning", "failure"]


class Sending(NamedTuple):
    """How a try to send a message ended. If only some recipients got it, it has a problem too."""

    is_sent: bool
    problem: str | None = None
    was_tried: bool = True
    """False if this process lacks the address, which says nothing of the service."""


@dataclass(frozen=True)
class Address:
    """An Apprise address as layers.yaml has it, with any `${NAME}` still to be filled in."""

    written: str = field(repr=False)
    place: str = field(compare=False)
    """Where layers.yaml has it, such as "entry 2 of `notify`"."""

    @cached_property
    def id(self) -> str:
        """The ledger's name for the address. No password goes into it, or one could be guessed."""
        return digest(_PASSWORD.sub("", self.written))[:16]

    @property
    def is_at_hand(self) -> bool:
        """Whether this process has all the variables that the address needs."""
        return all(os.environ.get(name) for name in VARIABLE.findall(self.written))

    def __str__(self) -> str:
        """Return a name that gives no secret away: the variable, or the service and the place."""
        if VARIABLE.fullmatch(self.written):
            return self.written
        service = re.match(r"\w+://", self.written)
        return f"the {service[0]} address in {self.place}" if service else self.place

    def send(self, message: Message, timeout_s: float) -> Sending:
        """Try once to send a message. Nothing is raised, whatever the service does."""
        from apprise import Apprise, AppriseAsset, AppriseResultStatus

        try:
            url = filled_in(self.written).strip()
        except ConfigError as error:
            return Sending(False, str(error), was_tried=False)

        # A redirect would turn the POST into a GET, which seems to succeed and delivers nothing.
        asset = AppriseAsset(
            app_id="spatial-assets", app_desc="spatial-assets", http_redirects=False
        )
        service = Apprise.instantiate(url, asset)
        if service is None:
            return Sending(False, "Apprise cannot read the address.")

        title, body = message.title, message.body(int(service.body_maxlen * USABLE_LENGTH))
        if not url.lower().startswith("mailto"):
            title, body = _inert(title), _inert(body)
        # By Apprise's own 4 s, a slow service would take the message and then be sent it again.
        service.socket_read_timeout = max(service.socket_read_timeout, timeout_s + 1)
        reached = _recipients_reached_by(service)
        sender = Apprise(service, asset)
        with sender.notify(body, plain(title), message.tone, "text", timeout=timeout_s) as result:
            if result:
                return Sending(True)
            problem = next((entry.message for entry in result.logs()), "it was refused")
            if result.status is AppriseResultStatus.TIMEOUT:
                problem = f"it did not answer within {duration(timeout_s)}"
        # Once some recipients have the message, another try would tell them again.
        return Sending(bool(reached), f"{_without_parts_of(url, problem).rstrip('.')}.")


def _recipients_reached_by(service: "NotifyBase") -> list[object]:
    """Return a list that gains each recipient whom the service reaches.

    Apprise's result is one for all recipients, but each service calls `mark_delivered` as it goes.
    """
    reached: list[object] = []
    mark_delivered = service.mark_delivered

    def note(key: object, per_message: bool = False) -> None:
        mark_delivered(key, per_message)
        if not per_message:  # which marks an icon or the like
            reached.append(key)

    service.mark_delivered = note  # type: ignore[method-assign]
    return reached


def _inert(text: str) -> str:
    return text.translate(_INERT_IN_CHAT).replace("](", "] (")


def _without_parts_of(url: str, text: str) -> str:
    """Return Apprise's words with `***` for each part of the address that they quote.

    >>> _without_parts_of("mailto://ann:p%40ss@mail.test?to=a@b.test", 'No "p@ss" at mail.test')
    'No "***" at ***'
    """
    parts = re.split(r"[:/@&?,#]\w+=|[:/@&?,#]", url.partition("://")[2])
    secrets = {form for part in parts for form in (part, unquote(part))}
    secrets.update(re.findall(r"[^\s=,&/:]+@[^\s,&?/]+", unquote(url)))
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= SHORTEST_SECRET:
            text = re.sub(re.escape(secret), "***", text, flags=re.IGNORECASE)
    return plain(text)
