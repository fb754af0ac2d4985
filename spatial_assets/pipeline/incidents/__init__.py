"""What follows a rejection or a recall: quarantine, audits, freezing and rollback.

Start with `quarantine.py` for a rejection, and `incidents.py` for a recall. `audit.py` has the
rollback. `recalled_changes.py` and `repeats.py` stop a recalled fault from coming back.
`recurring.py` advises on findings that people keep accepting.
"""
