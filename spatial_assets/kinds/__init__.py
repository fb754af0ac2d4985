"""The kinds of layer, one to a file: its settings, and how its features are made."""
