"""Arithmetic on whole arrays of geometry, which the checks and the gate share."""
