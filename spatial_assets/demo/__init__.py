"""A made-up town, and the story of a bad delivery to it."""
