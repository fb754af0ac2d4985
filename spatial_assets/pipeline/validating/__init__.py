"""Put a new delivery or build through the gate, and publish or quarantine it.

Start with `deliveries.py` for a source, and `builds.py` for a derived layer.
"""
