"""A layer's versions in the archive: their ids, their criteria, and how they are read and pruned.

`archiving.py` is the one way in, and `retrieval.py` is how a caller gets a version out.
"""
