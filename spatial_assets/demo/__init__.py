"""The demo: a made-up town, and the story of some bad deliveries to it.

Start with `__main__.py`, which tells the story. `town.py` makes the data.
"""
