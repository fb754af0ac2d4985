"""The layers `join`, `nearest` and `measure`, and their search structures.

Start with `pairing.py`, which streams the left layer past the right one.
"""
