"""`check`: validate files or a project's sources, and publish nothing."""
