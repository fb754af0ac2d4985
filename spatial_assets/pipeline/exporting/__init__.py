"""Keep the published files, the tables and the catalog in step with the ledger.

Start with `writing.py`. `alterations.py` keeps what someone else has changed in an export, and
`announcing.py` writes the catalog and the tables' comments.
"""
