"""The gate: one streaming pass over a delivery or a build, and the checks on what the pass saw.

Start with `validation.py`, which takes a `GateRequest` and returns a `Validation`. The pass itself
is in `stream.py`: it has `reprojection.py` work on each batch, and `collecting.py` gather the
results.
"""
