"""Run a user's Python function in a process of its own. Start with `calls.py`."""
