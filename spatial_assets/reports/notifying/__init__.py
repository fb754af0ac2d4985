"""Tell people by mail or chat when something stops, and when it is over.

The ledger keeps a notice of each such event. Start with `sending.py`, which `run` and the drift
sensor call. `outbox.py` works out who is yet to hear of what, and `messages.py` has the words.
"""
