"""Datum grids: the lock file that pins them, fetching them, and keeping them in the archive.

Start with `lock_file.py`.
"""
