"""A layer's life in the ledger and the store: intake, verdict, publication, recall."""
