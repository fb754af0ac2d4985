"""The one record of what arrived, how it was checked, what is published and who decided what.

Start with `tables.py`, which says what is stored. `ledger.py` opens transactions, `records.py` has
the queries and entries made within them, and `snapshot.py` is the planner's view.
"""

TABLE_TARGET = "postgis"
"""The start of each key in `Progress.exports` that stands for a PostGIS table."""
