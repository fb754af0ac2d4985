"""Call a C library that an installed extension module links, as pyogrio links GDAL."""

import ctypes
from collections.abc import Mapping
from typing import Any


def linked_library(extension_file: str, signatures: Mapping[str, tuple[Any, ...]]) -> Any:
    """Return the library, with each function's result type and then its argument types declared."""
    # The loader finds the library's symbols through the extension module that links it.
    library = ctypes.CDLL(extension_file)
    for name, (result, *arguments) in signatures.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library
