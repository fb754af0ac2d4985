"""PostGIS, as a place to export layers to and as a source of deliveries."""
