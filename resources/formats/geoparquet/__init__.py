"""GeoParquet, which is also the format of the archive's versions."""
