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
    """Return a URL as messages show it: without its login or its query.

    In a signed link, the query is a password too.
    """
    bare = re.sub(r"\?[^@]*=.*", "", url)  # first, as an @ in a query seems to end a password
    return re.sub(r"(?<=://)[^/]*@", "", bare).partition("?")[0]


def query_of(url: str) -> dict[str, str]:
    """Return the parameters of a URL's query, by name.

    The values of a repeated parameter are joined into one, which `with_query` splits again.
    """
    values = parse_qs(urlsplit(url).query)
    return {name: _BETWEEN_REPEATS.join(each) for name, each in values.items()}


def with_query(url: str, query: Query) -> str:
    """Return the URL with this query in place of its own. A value of None is left out."""
    pairs = {n: str(v).split(_BETWEEN_REPEATS) for n, v in query.items() if v is not None}
    # QGIS Server garbles its links if the slashes in ?MAP=/path are escaped.
    encoded = urlencode(pairs, doseq=True, quote_via=quote, safe=":,*$/")
    return urlsplit(url)._replace(query=encoded, fragment="").geturl()


def with_path(url: str, path: str) -> str:
    """Return the URL with this path in place of its own, and with no query or fragment."""
    return urlsplit(url)._replace(path=path, query="", fragment="").geturl()


def without(query: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    """Return the query without these parameters. `names` are in lower case, and match any case."""
    return {name: value for name, value in query.items() if name.lower() not in names}


def credentials_in(query: Mapping[str, str]) -> dict[str, str]:
    """Return the parameters whose name or value looks like that of a password, token or key."""
    return {
        name: value
        for name, value in query.items()
        if _SECRET_NAME.search(name) or _KEY.fullmatch(value)
    }


def is_same_origin(origin: str, url: str) -> bool:
    """Whether a URL has the scheme, host and port of `origin`.

    A move from HTTP to HTTPS on the usual ports counts as the same origin.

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
    """Return the text with *** in place of the credentials in a URL's query and in the headers.

    Servers quote requests in their errors.
    """
    secrets = [*credentials_in(query_of(url)).values()]
    for header in headers.values():
        secrets += [header.rpartition(" ")[2], *re.findall(r"=([^;=\s]+)", header)]  # cookies too
    for secret in sorted((s for s in secrets if len(s) >= SHORTEST_SECRET), key=len, reverse=True):
        spellings = (f"(?:{re.escape(c)}|%{ord(c):02x})" for c in secret)
        text = re.sub("".join(spellings), "***", text, flags=re.IGNORECASE)
    return text
