"""Towns, coasts and borders, from installed packages and loaded only on demand.

Start with `gazetteer.py`, which finds a place by its name, or with `whereabouts.py`, which names
the place of some points. `towns.py` and `outlines.py` load the data.
"""
