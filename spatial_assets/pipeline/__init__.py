"""A layer's step: take in a delivery, validate it, publish it, and write its exports.

Start with `refresh.py`, which shows the step from top to bottom, and names the module that does
each part. `project.py` and `step.py` hold the objects that the rest is given.
"""
