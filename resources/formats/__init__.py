"""Files in and out. Every format is read as, or written from, a stream of Arrow batches.

`reading.py` opens any delivery. Each format has a folder with its sniffing, its reader or guard,
and its writer; `base.py` is their interface, and `registry.py` lists them. `core/`, `gdal/` and
`writing/` hold what they share, `artifacts/` the files of a version, and `pages/` the replies of
web services.
"""
