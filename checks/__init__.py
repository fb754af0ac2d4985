"""Verdicts on arrays of geometry. Nothing here opens a file or a database."""
