"""Datum grids: the lock file that pins them, fetching them, and keeping them."""
