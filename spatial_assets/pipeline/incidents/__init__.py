"""What follows a rejection or a recall: quarantine, audits, freezing and rollback.

Start with `quarantine.py` for a rejection, and `incidents.py` for a recall.
"""
