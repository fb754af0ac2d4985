"""What changed between two versions of a layer: the rows added, removed, moved and edited.

Start with `comparison.py`, which pairs rows by their key, or through `by_content.py` if they have
none. `change_layer.py` writes the result as a layer. `sampled.py` compares a bounded sample, for
the content check.
"""
