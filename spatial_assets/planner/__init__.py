"""Decide what is due for each layer, as a pure function of the ledger. Start with `plan.py`."""
