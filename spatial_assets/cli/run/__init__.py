"""`run`: bring layers up to date without a daemon.

Start with `command.py`. `summary.py` has what is printed.
"""
