"""`drill`: rehearse an alert that pages someone, with a wrong delivery to a made-up layer.

Start with `command.py`, which has the options. `rehearsing.py` does the work.
"""
