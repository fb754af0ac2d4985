"""Which ledger may change a project's files and tables, and how they pass to another ledger.

Start with `guarding.py`, which refuses another project's ledger, and does the work of the command
`take-over`. `moving.py` does the work of `move`, and `renaming.py` carries out `renamed_from`.
"""
