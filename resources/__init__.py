"""The outside world: deliveries, the store, the ledger, PostGIS and metrics."""

from spatial_assets.namesakes import give_way

give_way(__name__)
