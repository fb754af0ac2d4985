"""Web services, which give a layer a page at a time. A download is whole, or is not taken.

Start with `base.py`, the interface of a protocol. `arcgis.py`, `ogcapi.py`, `socrata.py` and
`wfs.py` are the protocols. `paging.py` asks for the pages, and `download.py` keeps them and checks
that they add up.
"""
