"""`report`: what needs a person, what changed, and how each publisher behaves.

Start with `command.py`, which has the options. `text.py` prints the report in a terminal.
"""
