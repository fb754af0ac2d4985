"""Offline geography, from packages. None of it is loaded until it is asked for."""
