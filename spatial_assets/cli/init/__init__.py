"""`init`: look at some data, and write a project for it.

Start with `command.py`. `discovery.py` finds the layers, `file_groups.py` says which files make
one layer, `proposals.py` suggests settings, and `scaffold.py` writes the files.
"""
