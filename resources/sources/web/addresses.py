"""Web addresses, and the secrets that go with them."""

import re
from collections.abc import Collection, Mapping
from urllib.parse import parse_qs, quote, urlencode, urlsplit

Query = Mapping[str, object]

_SECRET_NAME = re.compile(
    r"(?i)token|secret|passw|credential|signature|session|(key|^sig|^auth|^pwd|^authorization)$"
)
_KEY = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w=+/-]{24,}")
SHORTEST_SECRET = 6
_BETWEEN_REPEATS = "\0"


def shown(url: str) -> str:
    """Without the password and the query, which in a signed link is a password too."""
    bare = re.sub(r"\?[^@]*=.*", "", url)  # first, or an @ in it would seem to end a password
    return re.sub(r"(?<=://)[^/]*@", "", bare).partition("?")[0]


def query_of(url: str) -> dict[str, str]:
    """A parameter that is repeated has one value here, which `with_query` spreads out again."""
    values = parse_qs(urlsplit(url).query)
    return {name: _BETWEEN_REPEATS.join(each) for name, each in values.items()}


def with_query(url: str, query: Query) -> str:
    """In place of its own. None leaves a parameter out."""
    pairs = {n: str(v).split(_BETWEEN_REPEATS) for n, v in query.items() if v is not None}
    encoded = urlencode(pairs, doseq=True, quote_via=quote, safe=":,*$")
    return urlsplit(url)._replace(query=encoded, fragment="").geturl()


def with_path(url: str, path: str) -> str:
    return urlsplit(url)._replace(path=path, query="", fragment="").geturl()


def without(query: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    """`names` are in lower case, and match in any."""
    return {name: value for name, value in query.items() if name.lower() not in names}


def credentials_in(query: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in query.items()
        if _SECRET_NAME.search(name) or _KEY.fullmatch(value)
    }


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


def without_secrets(text: str, url: str, headers: Mapping[str, str]) -> str:
    """Servers quote requests in their errors."""
    secrets = [*credentials_in(query_of(url)).values()]
    for header in headers.values():
        secrets += [header.rpartition(" ")[2], *re.findall(r"=([^;=\s]+)", header)]  # as a cookie
    for secret in sorted((s for s in secrets if len(s) >= SHORTEST_SECRET), key=len, reverse=True):
        spellings = (f"(?:{re.escape(c)}|%{ord(c):02x})" for c in secret)
        text = re.sub("".join(spellings), "***", text, flags=re.IGNORECASE)
    return text
