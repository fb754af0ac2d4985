"""The types and parsers of the values that people type in `layers.yaml` and on the command line."""
