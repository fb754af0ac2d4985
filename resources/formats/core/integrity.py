"""Refuse a dataset that is incomplete, which GDAL would often read as if it were whole."""

import re
from pathlib import Path

from spatial_assets.resources import limits
from spatial_assets.resources.errors import Defect, DeliveryError
from spatial_assets.resources.formats.core.searching import ends


def _cut_off(path: Path, promised: int) -> DeliveryError:
    size = path.stat().st_size
    return DeliveryError(
        f"{path.name} is cut off: it has {size:,} bytes of at least {promised:,}.", Defect.CUT_OFF
    )


def header_of(path: Path, size: int) -> bytes:
    """Return a file's first bytes, or refuse the file as cut off if it has fewer."""
    with path.open("rb") as file:
        header = file.read(size)
    if len(header) < size:
        raise _cut_off(path, size)
    return header


def require_size(path: Path, promised: int) -> None:
    """Refuse a file as cut off if it is smaller than its header has promised."""
    if path.stat().st_size < promised:
        raise _cut_off(path, promised)


def require_closed_root(path: Path, name: str) -> None:
    """Refuse XML whose root element is never closed. GDAL may give the features up to the cut."""
    text = re.sub(rb"(?s)<!--.*?-->", b"", ends(path)).rstrip()
    root = re.search(rb"<([A-Za-z_][^\s/>]*)[^>]*>", text)
    if (
        root
        and not root[0].endswith(b"/>")
        and not re.search(rb"</%s\s*>$" % re.escape(root[1]), text[-200:])
    ):
        raise DeliveryError(
            f"{name} is cut off: its outermost element is never closed.", Defect.CUT_OFF
        )


def require_parsable_whole(name: str, size: int) -> None:
    """Refuse a file of `size` bytes if it is too large for a format that is parsed in memory."""
    if size > limits.PARSED_WHOLE_BYTES:
        raise DeliveryError(
            f"{name} is past the limit of {limits.PARSED_WHOLE_BYTES // 2**20} MiB for its format.",
            advice="Ask for GeoPackage, FlatGeobuf or GeoParquet.",
        )


def require_whole_reply(path: Path, name: str) -> int | None:
    """Return how many features a service's saved reply says it matched, or None if it is silent.

    Raises:
        DeliveryError: The file is only one page of a longer reply.
    """
    text = ends(path)

    def number(*keys: bytes) -> int | None:
        for key in keys:
            # In JSON, a key that comes more than once is an attribute of the features.
            found = re.findall(rb'\b%s"?\s*[:=]\s*["\']?(\d+)' % key, text)
            if len(found) == 1 or (found and text.lstrip().startswith(b"<")):
                return int(found[0])
        return None

    matched, returned = number(b"numberMatched", b"totalFeatures"), number(b"numberReturned")
    if re.search(rb'"exceededTransferLimit"\s*:\s*true', text):
        sign = "exceededTransferLimit is true"
    elif matched is not None and returned is not None and matched > returned:
        sign = f"numberMatched is {matched:,} and numberReturned is {returned:,}"
    elif matched is None and re.search(
        rb'"rel"\s*:\s*"next"|FeatureCollection\b[^>]*\snext="', text
    ):
        sign = "it links to a next page"
    else:
        return matched
    raise DeliveryError(
        f"{name} is only part of a service's reply: {sign}.",
        Defect.ONE_PAGE,
        advice="To fetch all the pages, give the service's address as the source. If the address "
        "does not show the protocol, set `service` too.",
    )
