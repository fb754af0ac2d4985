"""What the ledger vouches for in storage: the archive, the receipts and the STAC catalog.

Start with `archive.py`.
"""
