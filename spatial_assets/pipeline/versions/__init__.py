"""A layer's versions in the archive: their ids, their criteria, and how they are read again.

Start with `identity.py`, which gives a version its id. `archiving.py` is the one way into the
archive, and `retrieval.py` is how a caller gets a version out.
"""
