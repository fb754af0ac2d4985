"""PROJ's choice of operation, when it can see the grids in one folder and no others.

pyproj has one search path for the whole process, which belongs to the host. So this calls the PROJ
inside pyproj, with a context of its own.
"""

import ctypes
import threading
import weakref
from ctypes import c_char_p, c_double, c_int, c_size_t, c_void_p
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyproj._transformer
from pyproj import CRS
from pyproj.datadir import get_data_dir
from pyproj.exceptions import ProjError

from spatial_assets.geo.geometry.arrays import Floats

_DIRECTIONS = {"FORWARD": 1, "INVERSE": -1}
_SILENT = 0


class _Info(ctypes.Structure):
    _fields_ = (
        ("id", c_char_p),
        ("description", c_char_p),
        ("definition", c_char_p),
        ("has_inverse", c_int),
        ("accuracy", c_double),
    )


class Operation(NamedTuple):
    description: str
    definition: str
    accuracy: float


@cache
def _proj(name: str, returns: Any = c_void_p) -> Any:
    # The loader finds PROJ's symbols through the extension module that links it.
    function = getattr(ctypes.CDLL(pyproj._transformer.__file__), f"proj_{name}")
    function.restype = returns
    return function


def _described(operation: c_void_p) -> Operation:
    info = _proj("pj_info", _Info)(operation)
    texts = ((text or b"").decode() for text in (info.description, info.definition))
    return Operation(next(texts), next(texts), info.accuracy)


def _destroy(operation: c_void_p, context: c_void_p) -> None:
    _proj("destroy")(operation)
    _proj("context_destroy")(context)


class _Handle:
    """For one thread."""

    def __init__(self, source: bytes, target: bytes, folder: bytes) -> None:
        context = c_void_p(_proj("context_create")())
        database = f"{get_data_dir().partition(':')[0]}/proj.db".encode()
        _proj("log_level", c_int)(context, _SILENT)
        _proj("context_set_search_paths", None)(context, 1, (c_char_p * 1)(folder))
        _proj("context_set_database_path", c_int)(context, database, None, None)
        _proj("context_set_enable_network", c_int)(context, 0)
        official = c_void_p(_proj("create_crs_to_crs")(context, source, target, None))
        x_first = official and _proj("normalize_for_visualization")(context, official)
        _proj("destroy")(official)
        self.operation = c_void_p(x_first or None)
        weakref.finalize(self, _destroy, self.operation, context)
        if not self.operation:
            raise ProjError("PROJ has no operation between these CRSs.")


class PinnedTransformer:
    """As much of pyproj's `Transformer`, with `always_xy`, as `shifts.py` and its callers use."""

    def __init__(self, source: CRS, target: CRS, folder: str) -> None:
        self._arguments = source.srs.encode(), target.srs.encode(), folder.encode()
        self._threads = threading.local()
        self.description, self.definition, self.accuracy = _described(self._operation)

    @property
    def _operation(self) -> c_void_p:
        if not hasattr(self._threads, "handle"):
            self._threads.handle = _Handle(*self._arguments)
        operation: c_void_p = self._threads.handle.operation
        return operation

    def transform(
        self, xx: Floats | float, yy: Floats | float, *, inplace: bool = False, direction: str
    ) -> tuple[Any, Any]:
        x, y = (np.array(each, float, order="C", copy=not inplace) for each in (xx, yy))
        ordinates = [(c_void_p(a.ctypes.data), c_size_t(8), c_size_t(a.size)) for a in (x, y)]
        ordinates += [(c_void_p(), c_size_t(0), c_size_t(0))] * 2  # no heights, and no times
        arguments = (argument for ordinate in ordinates for argument in ordinate)
        _proj("trans_generic", c_size_t)(self._operation, _DIRECTIONS[direction], *arguments)
        return x, y

    def get_last_used_operation(self) -> Operation:
        used = c_void_p(_proj("trans_get_last_used_operation")(self._operation))
        if not used:
            raise ProjError("No operation has been used.")
        try:
            return _described(used)
        finally:
            _proj("destroy")(used)
