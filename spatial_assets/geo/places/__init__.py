"""Towns, coasts and borders, from installed packages and loaded only on demand.

`gazetteer.py` finds a place by its name, and `whereabouts.py` names the place of some points.
"""
