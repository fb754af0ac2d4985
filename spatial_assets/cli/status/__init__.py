"""`status`: show each layer's state and the open incidents."""
