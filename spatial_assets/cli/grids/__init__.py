"""`grids`: fetch and pin the datum grids that the layers need."""
