"""What needs rebuilding, and the Dagster sensors that launch it."""
