"""The public functions that need no Dagster: `check_delivery` and `read_layer`."""
