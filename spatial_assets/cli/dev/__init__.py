"""`dev`: start the Dagster UI, the sensors and the metrics.

Start with `command.py`. It runs Dagster under `supervisor.py`, which ends Dagster when `dev` ends.
"""
