"""What a check is, what it is shown, and how its answer is reported.

Start with `check.py`. A check is shown a `Scan` (`scan.py`) and `Criteria` (`criteria.py`), and its
answer goes into a `Report` (`report.py`).
"""
