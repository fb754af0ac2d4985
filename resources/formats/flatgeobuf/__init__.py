"""A format."""
