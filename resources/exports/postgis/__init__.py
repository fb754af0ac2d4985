"""Export a version to a PostGIS table, and keep its users' views, grants and edits.

Start with `table.py`, which is the export, and then `replacing.py`, which is the transaction that
replaces the rows. The other files are the steps of that transaction.
"""
