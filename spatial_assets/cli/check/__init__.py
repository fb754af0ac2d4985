"""`check`: validate files or a project's sources, and publish nothing.

Start with `command.py`. `targets.py` finds the datasets that its arguments name, `rehearsal.py`
does `check --project`, and `results.py` holds what is said of each dataset.
"""
