"""What changed between two versions of a layer: the rows added, removed, moved and edited.

Start with `comparison.py`, which pairs rows by their key, or through `by_content.py` if they have
none. `change_layer.py` writes that diff as a layer, and `recalled.py` keeps a sample of it for a
recall. `sampled.py` compares only some of the rows, for the checks, which must stay quick.
"""
