"""`status`: show each layer's state and the open incidents.

Start with `report.py`, which has what is shown. `command.py` has the options.
"""
