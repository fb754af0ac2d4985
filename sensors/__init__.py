"""The two Dagster sensors, which launch the work that `spatial_assets.planner` finds due.

Start with `delivery.py` or `drift.py`, which each define a sensor, and then read `launching.py`,
which has what both do at a tick.
"""
