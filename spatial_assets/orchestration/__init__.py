"""Layers as Dagster assets, and the ways to execute them."""
