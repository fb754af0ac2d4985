"""The user's rules on a layer's content. `base.py` is their interface."""
