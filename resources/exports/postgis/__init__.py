"""Export a version to a PostGIS table, and keep its users' views, grants and edits.

`table.py` is the export, and `replacing.py` is the transaction that replaces the rows.
"""
