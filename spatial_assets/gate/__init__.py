"""The gate: one streaming pass over some features, and the verdict on what it saw."""
