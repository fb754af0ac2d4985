"""`history`: show a layer's versions, deliveries and incidents."""
