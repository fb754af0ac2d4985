"""WKB, extents and validity, computed with NumPy on whole columns. Start with `wkb.py`."""
