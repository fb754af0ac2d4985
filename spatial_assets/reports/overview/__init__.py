"""The report on a whole project: what needs a person, what changed, and how publishers behave.

Start with `overview.py`, which gathers the three parts from the ledger. `page.py` makes the web
page, and `serving.py` serves it for `dev`.
"""

# The periods that the report covers by default: for changes, and for the publishers' records.
SINCE, MONTHS = "24h", 6
