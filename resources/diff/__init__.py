"""What changed between two versions of a layer. Start with `comparison.py`."""
