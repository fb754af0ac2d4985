"""`history`: show a layer's versions, deliveries and incidents.

Start with `command.py`, which has the options. `report.py` gathers and prints the history.
"""
