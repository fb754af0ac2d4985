"""What the guards of XML and JSON files share."""

import re
import shutil
from pathlib import Path

from spatial_assets.resources.formats.core import integrity, searching
from spatial_assets.resources.formats.core.features import undecodable
from spatial_assets.resources.formats.gdal.dataset import Dataset


def as_utf8(dataset: Dataset, delivered: Path, encoding: str | None) -> bytes:
    """Make the staged file UTF-8, which GDAL expects, and return its first and last bytes."""
    if encoding:
        _transcode(delivered, dataset.path, encoding)
    ends = searching.ends(dataset.path)
    if b"\0" in ends[:4]:
        raise undecodable(dataset.name, None)
    return ends


def require_whole_xml(dataset: Dataset, delivered: Path, encoding: str | None) -> None:
    """Make the staged XML UTF-8, and refuse it if it is cut off or is one page of a reply."""
    as_utf8(dataset, delivered, encoding)
    integrity.require_whole_reply(dataset.path, dataset.name)
    integrity.require_closed_root(dataset.path, dataset.name)


def _transcode(path: Path, staged: Path, encoding: str) -> None:
    """Replace the link `staged` with a UTF-8 copy, less any encoding in its XML declaration."""
    staged.unlink()
    try:
        with (
            path.open(encoding=encoding, newline="") as source,
            staged.open("w", encoding="utf-8", newline="") as sink,
        ):
            sink.write(
                re.sub(r"""(<\?xml[^>]*?)\sencoding=["'][^"']*["']""", r"\1", source.read(200))
            )
            shutil.copyfileobj(source, sink)
    except UnicodeError:
        raise undecodable(path.name, encoding) from None
