"""A layer's step: take in a delivery, validate it, publish it, and write its exports.

`refresh.py` shows the step from top to bottom, and names the module that does each part.
"""
