"""`layers.yaml`: its model, how it is loaded, and the services that it names.

Start with `model.py`. The keys of a single layer are in `layers/`.
"""
