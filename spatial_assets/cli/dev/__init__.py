"""`dev`: start the Dagster UI, the sensors and the metrics."""
