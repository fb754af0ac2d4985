"""Keep the published files, the tables and the catalog in step with the ledger.

Start with `writing.py`.
"""
