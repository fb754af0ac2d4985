"""`grids`: fetch and pin the datum grids that the layers need.

Start with `fetching.py`, which does the work. `command.py` prints the outcome.
"""
