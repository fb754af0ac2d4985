"""The operations that make one layer from others."""
