"""A person's three decisions: accept, repair and recall. The layer's next step carries each out.

Start with `subjects.py`, which says how a decision names what it is about. `accepting.py`,
`repairing.py` and `recalling.py` each record one kind of decision.
"""
