"""Put a new delivery or build through the gate, and publish or quarantine it.

Start with `deliveries.py` for a source, and `builds.py` for a derived layer. Both end in
`publishing.py`. `intake.py` fetches a delivery, and `neighbours.py` and `previews.py` give a first
delivery other sources to be compared with.
"""
