"""The planner, and the Dagster sensors that launch what it finds due."""
