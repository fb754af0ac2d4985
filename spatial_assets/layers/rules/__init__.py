"""The user's rules on a layer's content, one kind to a file.

Start with `base.py`, which is their interface, and `registry.py`, which lists them.
"""
