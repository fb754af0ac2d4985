"""Expected failures. Each carries a sentence for a person, with no password in it."""

import re
from datetime import timedelta
from enum import StrEnum

from spatial_assets.wording import duration

_USERINFO = re.compile(r"(?<=://)[^/\s]*@")
# A signed link's query is a password too. HTTP libraries quote it without its host.
_QUERY = re.compile(r"(?<=\S)\?[\w.%-]+=[^\s'\")]*")
# If an @ in a query was taken for the end of a password, the rest of that query follows it.
_REST_OF_QUERY = re.compile(r"(\*\*\*@[^\s/?&]*)&")


def redact(text: str) -> str:
    """Return the text with the user name, password and query of each URL replaced by `***`.

    >>> redact("https://ann:secret@example.org/a.zip?token=secret failed")
    'https://***@example.org/a.zip?*** failed'
    >>> redact("https://example.org?user=ann@example.org&key=secret failed")
    'https://***@example.org?*** failed'
    """
    return _QUERY.sub("?***", _REST_OF_QUERY.sub(r"\1?", _USERINFO.sub("***@", text)))


class SpatialAssetsError(Exception):
    """The base of every expected failure. Its message is for a person, and holds no password."""

    def __init__(self, *lines: str) -> None:
        """Take each argument as one line. A line break inside a line came with someone's data."""
        self.lines = [redact(line) for line in lines]
        super().__init__("\n".join(self.lines))

    def append(self, sentence: str) -> None:
        """Add a sentence to the end of the message."""
        self.lines[-1] = redact(f"{self.lines[-1]} {sentence}".strip())
        self.args = ("\n".join(self.lines),)


class ConfigError(SpatialAssetsError):
    """`layers.yaml`, or a command's arguments, cannot be used."""


class Defect(StrEnum):
    """Why a delivery cannot be read. The ledger stores these values."""

    OTHER = "other"
    WEB_PAGE = "web_page"
    CUT_OFF = "cut_off"
    EMPTY = "empty"
    MISSING_FILE = "missing_file"
    ONE_PAGE = "one_page"
    ENCODING = "encoding"
    NO_POSITIONS = "no_positions"
    ENCRYPTED = "encrypted"
    AMBIGUOUS = "ambiguous"
    SETTING = "setting"
    """One of our user's settings does not suit the delivery. Its publisher need not be told."""


class DeliveryError(SpatialAssetsError):
    """A delivery is missing or cannot be read. The same bytes would fail again.

    Args:
        fact: What is wrong, in whole sentences that the publisher can be shown.
        defect: The kind of fault.
        detail: A library's own words on it, which follow the fact after a colon.
        advice: What our user can do about it, such as a setting to change.

    >>> print(DeliveryError("a.zip is cut off.", detail="bad CRC", advice="Ask for it again."))
    a.zip is cut off: bad CRC. Ask for it again.
    """

    def __init__(
        self, fact: str, defect: Defect = Defect.OTHER, *, detail: object = "", advice: str = ""
    ) -> None:
        self.fact, self.defect = redact(fact), defect
        self.detail, self.advice = str(detail).rstrip("."), advice
        message = f"{fact.removesuffix('.')}: {self.detail}." if self.detail else fact
        super().__init__(f"{message} {advice}" if advice else message)

    def in_part(self, part: str) -> "DeliveryError":
        """Return the same error, naming the part of a multi-part delivery in which it arose."""
        if part in self.fact:
            return self
        fact = f"{part}: {self.fact}"
        return DeliveryError(fact, self.defect, detail=self.detail, advice=self.advice)


class NoGeometryError(DeliveryError):
    """A delivery has no geometry at all, so it may be a table."""


class StillArrivingError(SpatialAssetsError):
    """A delivery is being written, and is worth another try later."""


class ServiceError(SpatialAssetsError):
    """A disk, database, server or user's function failed, and may work next time."""


class TimeLimitError(ServiceError):
    """A user's query, function or condition ran past its `timeout`."""

    def __init__(self, subject: str, timeout: timedelta) -> None:
        super().__init__(
            f"{subject} did not finish within {duration(timeout.total_seconds())}, and was "
            "stopped. If it needs longer, raise `timeout` in layers.yaml."
        )


class TaskError(Exception):
    """An expected failure in a worker process, which is raised again in the process that asked.

    The caller turns it into a `SpatialAssetsError` that names the query or function.
    """


class LockError(ServiceError):
    """This process could not get a lock, or has lost it, and so must change nothing."""


class DamagedError(ServiceError):
    """A file in the archive is gone, or is not as it was written."""


class FrozenLayerError(SpatialAssetsError):
    """A layer is frozen: its version was recalled, or it lies below a layer whose version was."""
