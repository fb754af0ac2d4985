"""Which ledger may change a project's files and tables, and how they pass to another ledger.

Start with `guarding.py`, which refuses another project's ledger. `moving.py` and `taking_over.py`
do the work of the commands `move` and `take-over`.
"""
