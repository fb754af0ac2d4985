"""Worker processes, for work that may crash or hang. Start with `workers.py`."""
