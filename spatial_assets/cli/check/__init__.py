"""`check`: validate files, or show what a run would do to a project, and publish nothing.

Start with `command.py`. `targets.py` finds the datasets that its arguments name, and `results.py`
holds what is said of each dataset. For `check --project`, `rehearsal.py` takes the layers' steps,
`previews.py` reads what came of them, and `summary.py` writes that up.
"""
