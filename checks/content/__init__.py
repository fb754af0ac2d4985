"""The search for everyday mistakes in a delivery, by comparing it with the last good version.

`check.py` runs the searches in `columns.py`, `encodings.py`, `rows.py` and `coordinates.py`.
`history.py` excuses what the layer has always done.
"""
