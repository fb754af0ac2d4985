"""What the evidence page and the report share: their templates, and how a page is saved."""

from functools import cache
from pathlib import Path

import jinja2

from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.storage.store import storage_failures

_DOCTYPE = b"<!doctype html>"


@cache
def templates() -> jinja2.Environment:
    """Return the templates in this folder and below it, which escape all that they are given."""
    return jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)


def write_page(path: Path, html: str) -> None:
    """Write a page, and refuse to write over anything but an empty file or a web page."""
    with storage_failures(path):
        if path.is_file() and path.suffix.lower() not in (".html", ".htm"):
            with path.open("rb") as file:
                start = file.read(len(_DOCTYPE))
            if start not in (b"", _DOCTYPE):
                raise ConfigError(
                    f"{path} is not a web page, and is left as it is. Choose another name."
                )
        path.write_text(html, encoding="utf-8")
