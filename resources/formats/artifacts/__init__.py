"""The files of a version in the archive, and the rows that are read from them.

Start with `extract.py`.
"""
