"""A transformer for which PROJ can see the grids in one folder and no others.

pyproj has one search path for the whole process, which belongs to the host. So this module calls
the PROJ inside pyproj, with a context of its own.
"""

import threading
import weakref
from typing import Any, NamedTuple

import numpy as np
from pyproj import CRS
from pyproj.datadir import get_data_dir
from pyproj.exceptions import ProjError

from spatial_assets.geo.geometry.arrays import Floats
from spatial_assets.geo.proj.binding import Handle, api, set_search_path

_DIRECTIONS = {"FORWARD": 1, "INVERSE": -1}
_SILENT = 0


class Operation(NamedTuple):
    """What PROJ says of one coordinate operation."""

    description: str
    definition: str
    accuracy: float
    """The accuracy in metres, which is negative if PROJ does not know it."""


def _described(operation: Handle) -> Operation:
    info = api.proj_pj_info(operation)
    texts = ((text or b"").decode() for text in (info.description, info.definition))
    return Operation(next(texts), next(texts), info.accuracy)


def _destroy(operation: Handle, context: Handle) -> None:
    api.proj_destroy(operation)
    api.proj_context_destroy(context)


class _ThreadOperation:
    """An operation with a PROJ context of its own, which only one thread may use."""

    def __init__(self, source: bytes, target: bytes, folder: bytes) -> None:
        context = api.proj_context_create()
        database = f"{get_data_dir().partition(':')[0]}/proj.db".encode()
        api.proj_log_level(context, _SILENT)
        set_search_path(context, folder)
        api.proj_context_set_database_path(context, database, None, None)
        api.proj_context_set_enable_network(context, 0)
        official = api.proj_create_crs_to_crs(context, source, target, None)
        x_first = official and api.proj_normalize_for_visualization(context, official)
        api.proj_destroy(official)
        self.operation = x_first
        weakref.finalize(self, _destroy, self.operation, context)
        if not self.operation:
            raise ProjError("PROJ has no operation between these CRSs.")


class PinnedTransformer:
    """A stand-in for pyproj's `Transformer`, with `always_xy`, that uses one folder's grids.

    It has only as much of that interface as `shifts.py` and its callers use.
    """

    def __init__(self, source: CRS, target: CRS, folder: str) -> None:
        self._arguments = source.srs.encode(), target.srs.encode(), folder.encode()
        self._threads = threading.local()
        self.description, self.definition, self.accuracy = _described(self._operation)

    @property
    def _operation(self) -> Handle:
        if not hasattr(self._threads, "handle"):
            self._threads.handle = _ThreadOperation(*self._arguments)
        operation: Handle = self._threads.handle.operation
        return operation

    def transform(
        self, xx: Floats | float, yy: Floats | float, *, inplace: bool = False, direction: str
    ) -> tuple[Any, Any]:
        """Return x and y transformed in the `direction` "FORWARD" or "INVERSE".

        With `inplace`, the arrays that were given are overwritten.
        """
        x, y = (np.array(each, float, order="C", copy=not inplace) for each in (xx, yy))
        ordinates = [(each.ctypes.data, each.itemsize, each.size) for each in (x, y)]
        ordinates += [(0, 0, 0)] * 2  # no heights, and no times
        arguments = (argument for ordinate in ordinates for argument in ordinate)
        api.proj_trans_generic(self._operation, _DIRECTIONS[direction], *arguments)
        return x, y

    def get_last_used_operation(self) -> Operation:
        """Return the operation that PROJ chose for the last point that this thread transformed.

        Raises:
            ProjError: No operation has been used.
        """
        used = api.proj_trans_get_last_used_operation(self._operation)
        if not used:
            raise ProjError("No operation has been used.")
        try:
            return _described(used)
        finally:
            api.proj_destroy(used)
