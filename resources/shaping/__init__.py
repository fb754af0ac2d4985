"""Shape a delivery as it is read: which rows, and which columns under which names and types."""
