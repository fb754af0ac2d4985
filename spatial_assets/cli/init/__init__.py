"""`init`: look at some data, and write a project for it."""
