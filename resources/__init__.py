"""The outside world: deliveries, the store, the ledger, PostGIS and metrics."""
