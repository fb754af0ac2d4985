"""Tell from a file's content which suffix it should have, and so how it is read and checked."""

import codecs
import gzip
import re
import zlib
from pathlib import Path

from spatial_assets.resources.formats.base import XML_ROOT
from spatial_assets.resources.formats.registry import FORMATS

_HEAD_BYTES = 2**20  # enough to see where the first line of JSON lines ends

# The formats go first, since a workbook is a zip too.
_SIGNATURES = {
    **{start: ending for each in FORMATS for start, ending in each.signatures.items()},
    rb"PK\x03\x04": ".zip",
    rb"7z\xbc\xaf\x27\x1c": ".7z",
    rb"\x1f\x8b": ".gz",
    rb".{257}ustar[\x00 ]": ".tar",
}
_TEXTS = {
    XML_ROOT + r"(?i:html)\b": ".html",
    **{start: ending for each in FORMATS for start, ending in each.text_starts.items()},
}


def sniffed_suffix(file: Path) -> str:
    """Return the suffix that a file's content calls for, or "" if the format is not known.

    A gzipped file gets the suffix of its content too, as in `.tar.gz`.
    """
    with file.open("rb") as content:
        ending = _suffix_of(content.read(_HEAD_BYTES))
    try:
        if ending == ".gz":
            with gzip.open(file) as content:
                return _suffix_of(content.read(_HEAD_BYTES)) + ending
        if ending == ".zip":
            with file.open("rb") as content:
                content.seek(max(file.stat().st_size - _HEAD_BYTES, 0))  # the list of entries
                return ".xlsx" if b"xl/workbook.xml" in content.read() else ending
    except (gzip.BadGzipFile, zlib.error, EOFError):
        pass  # unpacking the file will report that it is corrupt
    return ending


def _suffix_of(head: bytes) -> str:
    for signature, ending in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return ending
    is_wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = head.decode("utf-16" if is_wide else "utf-8-sig", errors="replace").lstrip(" \t\r\n")
    return next((end for start, end in _TEXTS.items() if re.match(start, text, re.DOTALL)), "")
