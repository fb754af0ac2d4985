"""Prometheus metrics, read from the ledger at each scrape. `docs/metrics.md` lists them.

Start with `collector.py`.
"""
