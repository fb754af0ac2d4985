"""Expected failures. Each carries a sentence for a person, with no password in it."""

import re
from datetime import timedelta

from checks.core.wording import duration

_USERINFO = re.compile(r"(?<=://)[^/\s]*@")
# A signed link's query is a password too. HTTP libraries quote it without its host.
_QUERY = re.compile(r"(?<=\S)\?[\w.%-]+=[^\s'\")]*")
# If an @ in a query was taken for the end of a password, the rest of that query follows it.
_REST_OF_QUERY = re.compile(r"(\*\*\*@[^\s/?&]*)&")


def redact(text: str) -> str:
    """
    >>> redact("https://ann:secret@example.org/a.zip?token=secret failed")
    'https://***@example.org/a.zip?*** failed'
    >>> redact("https://example.org?user=ann@example.org&key=secret failed")
    'https://***@example.org?*** failed'
    """
    return _QUERY.sub("?***", _REST_OF_QUERY.sub(r"\1?", _USERINFO.sub("***@", text)))


class SpatialAssetsError(Exception):
    def __init__(self, *lines: str) -> None:
        """Each argument is one line. A line break inside one came with someone's data."""
        self.lines = [redact(line) for line in lines]
        super().__init__("\n".join(self.lines))


class ConfigError(SpatialAssetsError):
    """`layers.yaml`, or a command's arguments, cannot be used."""


class DeliveryError(SpatialAssetsError):
    """A delivery is missing or cannot be read. The same bytes would fail again."""


class EncodingError(DeliveryError):
    """Its text is not in the encoding that it was read in."""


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


class LockError(ServiceError):
    """This process could not get a lock, or has lost it, and so must change nothing."""


class DamagedError(ServiceError):
    """A file in the archive is gone, or is not as it was written."""


class FrozenLayerError(SpatialAssetsError):
    """A layer was recalled, or lies below one that was."""
