"""PROJ's C API, in the copy of PROJ that pyproj links. Every ctypes call to PROJ is declared here.

Call a function as `api.proj_destroy(operation)`. A handle is an integer, and a null handle is None.
"""

import ctypes
from ctypes import POINTER, c_char_p, c_double, c_int, c_size_t, c_void_p
from typing import Any, TypeAlias

import pyproj._transformer

from spatial_assets.c_library import linked_library

Handle: TypeAlias = int


class _Info(ctypes.Structure):
    _fields_ = (
        ("id", c_char_p),
        ("description", c_char_p),
        ("definition", c_char_p),
        ("has_inverse", c_int),
        ("accuracy", c_double),
    )


# The address of one ordinate's values, the bytes from one value to the next, and their number.
_ORDINATE = (c_void_p, c_size_t, c_size_t)
# Each function's result, and then its arguments.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "proj_context_create": (c_void_p,),
    "proj_context_destroy": (c_void_p, c_void_p),
    "proj_context_set_database_path": (c_int, c_void_p, c_char_p, c_void_p, c_void_p),
    "proj_context_set_enable_network": (c_int, c_void_p, c_int),
    "proj_context_set_search_paths": (None, c_void_p, c_int, POINTER(c_char_p)),
    "proj_create_crs_to_crs": (c_void_p, c_void_p, c_char_p, c_char_p, c_void_p),
    "proj_destroy": (c_void_p, c_void_p),
    "proj_log_level": (c_int, c_void_p, c_int),
    "proj_normalize_for_visualization": (c_void_p, c_void_p, c_void_p),
    "proj_pj_info": (_Info, c_void_p),
    "proj_trans_generic": (c_size_t, c_void_p, c_int, *_ORDINATE * 4),
    "proj_trans_get_last_used_operation": (c_void_p, c_void_p),
}


api = linked_library(pyproj._transformer.__file__, _SIGNATURES)


def set_search_path(context: Handle, folder: bytes) -> None:
    """Have a context look for grids in this folder alone."""
    api.proj_context_set_search_paths(context, 1, (c_char_p * 1)(folder))
