"""`diff`: show what changed between two versions, or what a delivery would change.

Start with `command.py`, which has the options and the output. `comparing.py` chooses the two sides.
"""
