"""Layers as Dagster assets, and the ways to execute them.

Start with `definitions.py`, which assembles a project's assets, jobs and sensors. `assets.py` has a
layer's asset, and `runner.py` is behind `spatial-assets run`.
"""
