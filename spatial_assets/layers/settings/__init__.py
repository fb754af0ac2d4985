"""The types and parsers of the values that people type in `layers.yaml` and on the command line.

Start with `fields.py`, which has the pydantic types. `values.py` has the parsers behind them.
"""
