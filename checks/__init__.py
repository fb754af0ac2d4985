"""The checks, one to a file. Nothing here opens a file or a database.

Start with `core/check.py`, the interface of a check, and `registry.py`, which lists the standard
checks. `crs/` holds the diagnosis behind `crs_domain.py`.
"""
