"""The outside world: sources, file formats, storage, the ledger, PostGIS and metrics.

To follow a delivery, start with `sources/base.py`, and go on to `formats/`, `storage/store.py` and
`ledger/tables.py`. The loose files serve all the folders: `errors.py` has the expected failures,
`limits.py` the limits on sizes and waits, and `gdal.py` the safe use of GDAL.
"""
