"""Web addresses, and the secrets that go with them."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self
from urllib.parse import parse_qsl, quote, quote_plus, urlencode, urlsplit

Query = Mapping[str, object]

_SECRET_NAME = re.compile(r"(?i)auth|token|key|secret|cookie|passw|sig|session|credential")
# Anything shorter, or without a digit, may be an ordinary word.
_TOKEN = re.compile(r"(?=.*\d)[\w.=+/~-]{16,}")
SHORTEST_SECRET = 6
HIDDEN = "***"


def shown(url: str) -> str:
    """Without the password and the query, which in a signed link is a password too."""
    return re.sub(r"(?<=://)[^/]*@", "", url).partition("?")[0]


def query_of(url: str) -> dict[str, str]:
    return dict(parse_qsl(urlsplit(url).query))


def with_query(url: str, query: Query) -> str:
    """In place of its own. None leaves a parameter out."""
    pairs = {name: value for name, value in query.items() if value is not None}
    encoded = urlencode(pairs, quote_via=quote, safe=":,*$")
    return urlsplit(url)._replace(query=encoded, fragment="").geturl()


def with_path(url: str, path: str) -> str:
    return urlsplit(url)._replace(path=path, query="", fragment="").geturl()


def without(query: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    """`names` are in lower case, and match in any."""
    return {name: value for name, value in query.items() if name.lower() not in names}


def credentials_in(query: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in query.items() if _SECRET_NAME.search(name)}


def is_same_origin(origin: str, url: str) -> bool:
    """A move from HTTP to HTTPS on the usual ports stays with it.

    >>> is_same_origin("http://a.org/x", "https://A.org:443/y")
    True
    >>> is_same_origin("https://a.org/x", "http://a.org/x")
    False
    """

    def parts(address: str) -> tuple[str | None, str, int]:
        split = urlsplit(address)
        return split.hostname, split.scheme, split.port or (443 if split.scheme == "https" else 80)

    ours, theirs = parts(origin), parts(url)
    return ours == theirs or (ours[1:] == ("http", 80) and theirs == (ours[0], "https", 443))


@dataclass(frozen=True, repr=False)
class Secrets:
    """Servers quote requests in their errors and links, which we show and keep."""

    values: tuple[str, ...]
    echoes: dict[bytes, bytes]
    """How each would stand in a reply, and what replaces it."""

    @classmethod
    def of(cls, url: str, headers: Mapping[str, str]) -> Self:
        # Each with what must stand before it in a reply, so that no data is taken for it.
        found = [(f"{name}=", value) for name, value in credentials_in(query_of(url)).items()]
        for name, header in headers.items():
            if _SECRET_NAME.search(name) or _TOKEN.fullmatch(header):
                bare = re.sub(r"(?i)^(bearer|basic|token|apikey) +", "", header)
                for value in (bare, *re.findall(r"=([^;=\s]+)", header)):  # as in a cookie
                    found.append(("" if _TOKEN.fullmatch(value) else "=", value))
        spelt = [
            (before, spelling)
            for before, value in sorted(found, key=lambda each: -len(each[1]))
            for spelling in (value, quote(value, safe=""), quote_plus(value))
            if len(value) >= SHORTEST_SECRET
        ]
        echoes = {(b + value).encode(): (b + HIDDEN).encode() for b, value in spelt}
        return cls(tuple(value for _, value in spelt), echoes)

    def hidden_in_text(self, text: str) -> str:
        for value in self.values:
            text = text.replace(value, HIDDEN)
        return text

    def hidden_in_data(self, data: bytes) -> bytes:
        for echo, hidden in self.echoes.items():
            data = data.replace(echo, hidden)
        return data
