"""The files and tables that a published version is handed over in.

Start with `base.py`, the interface of an export. `files.py` writes files to the store, `postgis/`
writes tables, and `registry.py` lists the kinds.
"""
