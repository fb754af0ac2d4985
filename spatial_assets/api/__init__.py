"""The public functions that need no Dagster.

Start with `checking.py` for `check_delivery`, or with `reading.py` for `read_layer`.
"""
