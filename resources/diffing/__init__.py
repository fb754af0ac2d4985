"""What changed between two artifacts. `diff.py` is the way in."""
