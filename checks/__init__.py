"""The checks, one to a file. Nothing here opens a file or a database."""
