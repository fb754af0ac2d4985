"""`corrections`: a person's changes to single rows, which are made to every delivery.

`settings.py` has their model, and `applying.py` makes them as the rows go to the gate. The check in
`checks/corrections.py` says what became of each.
"""
