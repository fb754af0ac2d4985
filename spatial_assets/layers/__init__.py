"""The kinds of layer. Each kind has its keys of `layers.yaml`, and makes its own features.

Start with `base.py`, which is their interface, and `registry.py`, which lists them.
"""
