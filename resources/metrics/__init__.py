"""Prometheus metrics, read from the ledger at each scrape. `docs/alerts.md` lists them."""
