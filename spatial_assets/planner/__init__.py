"""Decide what is due for each layer, as a pure function of the ledger. Start with `plan.py`.

`lineage.py` and `observations.py` hold what a plan is told, and `states.py` the states that it
gives. `selection.py` groups the work into Dagster runs, and `batches.py` splits a run that is too
large. `union_parts.py` counts a union's parts that are up to date.
"""
