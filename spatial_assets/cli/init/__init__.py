"""`init`: look at some data, and write a project for it.

Start with `command.py`. `discovery.py` finds the layers, `proposals.py` suggests settings for them,
and `scaffold.py` writes the files.
"""
