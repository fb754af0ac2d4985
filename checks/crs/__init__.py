"""The search behind the `crs_domain` check: which rows are misplaced, and their true CRS.

Start with `diagnosis.py`, which finds the rows, and `misplacements.py`, which has its types.
`naming.py` seeks the CRS, and `for_owner.py` and `for_publisher.py` put the result into words.
"""
