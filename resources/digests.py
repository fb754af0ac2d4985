"""A stable name for some values."""

import hashlib


def digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()
